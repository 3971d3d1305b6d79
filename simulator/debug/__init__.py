"""Looks inside a run: where an element came from, what first made a NaN, and each version of a buffer.

All of it listens to the engine's taps, so a run that nobody looks into pays nothing.
"""
