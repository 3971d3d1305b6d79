"""The Program: the plain data that the compiler hands to the simulator."""
