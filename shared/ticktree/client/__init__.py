"""Typed clients of both services, blocking and asyncio."""
