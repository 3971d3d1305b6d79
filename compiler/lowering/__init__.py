"""From IR to Program: placement, memory, routing, descriptors and code."""
