"""OpDSL, which defines a `linalg.generic` by an index expression."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
