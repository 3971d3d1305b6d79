"""Short ways to write types and ops with regions."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
