"""One replica's instruments in memory, kept level with the store's log."""
