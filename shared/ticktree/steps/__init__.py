"""Rules that both services compile into their kernels. `import ticktree` does not load them."""
