"""The tracer behind `air.api`: it runs the bodies of a kernel once, and records AIR ops as they go.

The ops have the structure that upstream's tracer gives them, since that is what runs on the hardware.
"""
