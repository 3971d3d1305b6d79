"""`herdsim bisect`: runs a program after each pass of the real compiler, to find the pass that breaks it."""
