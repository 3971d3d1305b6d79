"""The builders of each dialect's ops."""

from herdsim.air._exports import publish

__getattr__ = publish(globals())
