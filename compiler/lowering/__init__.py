"""From IR to a Design: the last code that sees an op."""
