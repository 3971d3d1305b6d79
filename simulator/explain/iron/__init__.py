"""Explains a run of an IRON design in IRON's words: fifos, objects, workers, fills and drains."""
