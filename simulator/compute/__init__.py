"""Evaluates core code, and costs it in cycles."""
