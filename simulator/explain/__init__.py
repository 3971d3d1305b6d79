"""Turns what the engine recorded into diagnostics: deadlocks, races, unwritten data and bad addresses."""
