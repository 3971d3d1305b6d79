"""Why a tensor is copied, in the user's terms."""

from typing import NamedTuple

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import L1, L2, L3
from herdsim.compiler.passes.bufferize.places import NEVER, Place
from herdsim.simulator.diagnostics import Diagnostic, Related

_LEVEL_NAMES = {L1: "L1", L2: "L2", L3: "L3"}


class Reason(NamedTuple):
    because: str
    hint: str
    related: tuple[Related, ...] = ()


def level_name(space: object) -> str:
    return _LEVEL_NAMES.get(space, str(space)) if isinstance(space, int) else str(space)


def name_of(value: Value) -> str:
    return f"%{value.name}" if value.name else "the tensor"


def _at(op: Op) -> str:
    return f"{op.name} on line {op.location.line}" if op.location.line else op.name


def copy_note(op: Op, value: Value, space: object, reason: Reason) -> Diagnostic:
    message = f"{name_of(value)} is copied for {op.name}, because {reason.because}"
    numbers = f"the copy is a {value.type} in {level_name(space)}"
    return Diagnostic("note", "copy", f"{message}\n{numbers}", op.location, reason.related, reason.hint)


def read_later(value: Value, reader: Op, loop: Op | None = None) -> Reason:
    """`value` is in the way. `loop` is the loop that brings `reader` round again, if that is how."""
    when = "on the loop's next trip" if loop else "later"
    related = (
        Related(reader.location, f"{reader.name} needs the old contents of {name_of(value)}"),
        Related(value.location, f"{name_of(value)} is defined here"),
    )
    hint = "read the old value before the update, or read the updated one instead"
    if loop:
        hint = "carry the tensor through the loop as an iter_arg, or make it inside the loop"
    return Reason(f"{_at(reader)} reads the old value {when}", hint, related)


def used_twice(op: Op, other: Value) -> Reason:
    return Reason(
        f"the op also uses {name_of(other)}, which is in the same buffer",
        f"give {op.name} a destination of its own, such as a tensor.empty",
        (Related(other.location, f"{name_of(other)} is defined here"),),
    )


def read_only(place: Place) -> Reason:
    origin = place.root.origin
    related = (Related(origin.location, f"the buffer is that of {name_of(origin)}"),)
    if place.writable_until != NEVER:
        hint = "finish updating the tensor before the memref is written"
        return Reason("its memref has been written by then, and has to keep that", hint, related)
    if place.root.kind == "argument":
        hint = "mark the argument {bufferization.writable = true} if it may be overwritten"
        return Reason("it is an argument that the function may not overwrite", hint, related)
    hint = "mark its to_tensor `writable` if the buffer may be overwritten, or write to a tensor.empty"
    return Reason("its buffer is read-only", hint, related)


def from_outside(owner: Op | None) -> Reason:
    assert owner is not None
    return Reason(
        f"it comes from outside the {_at(owner)}, which only reads such tensors",
        "write to a tensor.empty made inside, or pass the update through a barrier to share it",
        (Related(owner.location, "the tensor comes in here"),),
    )


def yielded_elsewhere(op: Op) -> Reason:
    return Reason(
        f"the {_at(op)} keeps this result in another buffer",
        "yield an update of the same tensor on every path",
        (Related(op.location, "the result's buffer is chosen here"),),
    )


HANDED_OVER = Reason(
    "its buffer is handed on, and so must be a whole one of its own", "compute it in a tensor.empty"
)
NOT_CONTIGUOUS = Reason("its elements are not contiguous", "collapse the tensor first, and slice it after")
OTHER_TYPE = Reason("its buffer has another layout or memory level", "ask for the type that the buffer has")
ALWAYS_COPY = Reason("copy-before-write is set", "leave that option out")
