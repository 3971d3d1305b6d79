"""Runs a Program on a device and reports what happened."""
