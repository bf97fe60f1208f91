"""Backtests, evaluation and tuning, from Python and from the `ticktree` command."""
