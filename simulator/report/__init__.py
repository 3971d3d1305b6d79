"""The Result of a run, and the ways to look at it."""
