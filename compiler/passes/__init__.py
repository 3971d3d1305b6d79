"""Transformations of the IR, one a file."""
