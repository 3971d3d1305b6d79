"""What the analysis decides about a function, for the rewrites to carry out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from typing import NamedTuple, Protocol

from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.types import Type
from herdsim.compiler.passes.bufferize.places import Place, Root
from herdsim.simulator.diagnostics import Diagnostic


class Options(NamedTuple):
    create_deallocs: bool
    function_boundaries: bool
    identity_layouts: bool
    allow_unknown_ops: bool
    copy_before_write: bool


class Signature(NamedTuple):
    """At which memory level a function is called, with which types, and whether its memrefs may overlap."""

    level: int
    inputs: tuple[Type, ...]
    aliased: bool = False


class Callees(Protocol):
    """What the analysis of one function needs to know about the others."""

    options: Options

    def has_plan(self, call: Op) -> bool: ...

    def plan_call(self, call: Op, signature: Signature) -> BufferPlan: ...

    def synchronises(self, op: Op) -> bool: ...


class Move(NamedTuple):
    """Get `target` ready, with the sizes of `source`, and with its contents if `copies`."""

    source: Place | None
    target: Place
    copies: bool


class BufferPlan:
    """`function` is a private copy, in which the ops in `kept` stay on tensors."""

    def __init__(self, function: Op, signature: Signature, kept: Set[Op]) -> None:
        self.function = function
        self.signature = signature
        self.kept = kept
        self.places: dict[Value, Place] = {}
        """Where each tensor is. One that is its place's `memref` becomes a memref; the others disappear."""
        self.operands: dict[tuple[Op, int], Place] = {}
        """Where an op finds an operand, if not in the tensor's own place."""
        self.moves: defaultdict[Op, list[Move]] = defaultdict(list)
        """What has to happen just before an op."""
        self.undefined: Set[Value] = set()
        self.written: set[Root] = set()
        self.given_away: set[Root] = set()
        self.calls: dict[Op, BufferPlan] = {}
        self.returned_arguments: dict[int, int] = {}
        """The results that are simply an argument's buffer, and so are not returned."""
        self.notes: list[Diagnostic] = []

    def place_of(self, op: Op, operand: int) -> Place:
        return self.operands.get((op, operand)) or self.places[op.operands[operand]]

    def writes_argument(self, index: int) -> bool:
        place = self.places.get(self.function.body.args[index])
        return place is not None and place.root in self.written
