"""`ticktree demo`: the whole loop, through both services as real processes."""
