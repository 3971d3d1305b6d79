"""From AIR ops to the instructions of a Design."""
