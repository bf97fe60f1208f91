"""Ticktree's types to and from their messages, for clients and servers alike."""
