"""From a Design to a Program: placement, locks, memory, routing, descriptors and scheduling."""
