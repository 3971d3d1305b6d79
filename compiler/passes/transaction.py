"""All-or-nothing changes to a module."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from herdsim.compiler.ir.ops import Block, Op, Value


def _parts(module: Op) -> Iterator[Op | Block | Value]:
    for op in module.walk():
        yield op
        yield from op.results
        for block in op.blocks:
            yield block
            yield from block.args


def _copied(field: Any) -> Any:
    return field.copy() if isinstance(field, list | dict) else field


@contextmanager
def transaction(module: Op) -> Iterator[None]:
    """Undo every change to `module` if the body raises.

    The objects are restored, not replaced by a clone, because Python builders hold on to them.
    """
    saved = [(part, [_copied(getattr(part, slot)) for slot in part.__slots__]) for part in _parts(module)]
    try:
        yield
    except BaseException:
        for part, fields in saved:
            for slot, field in zip(part.__slots__, fields, strict=True):
                setattr(part, slot, field)
        raise
