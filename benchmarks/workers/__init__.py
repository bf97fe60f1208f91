"""Programs that the benchmarks run in other processes, some in the peers' environments."""
