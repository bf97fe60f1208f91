"""The `ticktree` command."""
