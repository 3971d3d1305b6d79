"""Finds and explains deadlocks, races and uninitialised reads."""
