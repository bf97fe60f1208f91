"""The mathematics of Zeman's "Comparison of trading algorithms", with no transport in it."""
