"""Runs a model over past prices, and books what its styles would have made."""
