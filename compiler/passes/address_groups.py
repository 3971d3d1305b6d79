"""The mark on allocations that share one address."""

from collections.abc import Iterator
from itertools import count

from herdsim.compiler.ir.ops import Op

ADDRESS_GROUP = "herdsim.address_group"
"""Allocations with the same number are in one body and one memory level, and are never live together."""


def unused_groups(module: Op) -> Iterator[int]:
    return count(1 + max(op.attr(ADDRESS_GROUP, -1) for op in module.walk()))
