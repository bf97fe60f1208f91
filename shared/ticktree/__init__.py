"""Clients, contracts and the serving runtime of Ticktree."""
