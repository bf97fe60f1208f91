"""Searches settings, and asks whether the best of them is more than luck."""
