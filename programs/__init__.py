"""Runnable examples. Each checks itself against NumPy."""
