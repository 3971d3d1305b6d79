"""Finds the op or the kernel call that first makes a NaN or an infinity from finite values."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute.memory import Ref
from herdsim.simulator.debug.stepping import Handover, Snapshot, Stepper, op_name, snapshot
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.engine.cores import Work
from herdsim.simulator.program.code import PURE, CoreInstruction
from herdsim.simulator.program.dtypes import Array, is_float
from herdsim.simulator.program.model import Compute
from herdsim.simulator.program.opcodes import ELEMENTWISE

# Code that only passes a NaN on does so on every trip, and is stepped through for the first few alone. Minus infinity
# is counted apart, so that a mask does not use up the looks before a NaN comes.
_MOST_LOOKS = 4


class Maker(NamedTuple):
    """`text` names the op, its operands and what it made."""

    work: Work
    location: Location
    text: str


class NonFinite:
    """A tap on the engine. `makers` has the first of each run of code. If it `stops`, the first of all ends the run.

    Minus infinity alone is how a mask or a maximum begins, so a kernel that makes nothing else is passed over.
    """

    def __init__(self, *, stops: bool = False) -> None:
        self.makers: dict[Compute, Maker] = {}
        self._stops = stops
        self._looks: Counter[tuple[Compute, bool]] = Counter()
        self._before: Snapshot = {}

    def __call__(self, kind: str, work: Any, *details: Any) -> None:
        if not isinstance(work, Work) or work.site in self.makers:
            return
        if kind == "work":
            self._before = snapshot(work)
            return
        if not (made := self._newly_nonfinite(work)):
            return
        look = work.site, all((values == -np.inf).all() for values in made)
        self._looks[look] += 1
        if self._looks[look] <= _MOST_LOOKS and (maker := _find_maker(work, self._before)):
            self.makers[work.site] = maker
            if self._stops:
                hint = "keep its operands in range, as a softmax does by subtracting its maximum"
                raise error("not-finite", maker.text, maker.location, hint=hint)

    def _newly_nonfinite(self, work: Work) -> list[Array]:
        """What is not finite among a run's results, and in its buffers where they were finite before."""
        made = [np.asarray(result) for result in work.results if _holds_floats(result)]
        for place in (place for place in work.places if _holds_floats(place.view) and place.view.size):
            view = place.view
            old = np.ndarray(
                view.shape, view.dtype, self._before[place.contents], place.address, view.strides
            )
            made.append(view[np.isfinite(old)])
        calls = any(step.opcode == "call" for step in work.site.code.block.walk())
        return [wrong for values in made if (wrong := values[_is_wrong(values, calls)]).size]


def _holds_floats(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fV"


def _is_wrong(values: Any, by_kernel: bool) -> Array:
    return ~np.isfinite(values) & (values != -np.inf if by_kernel else True)


def _find_maker(work: Work, before: Snapshot) -> Maker | None:
    """Run the code again on a copy of its buffers, and look at each step once it has taken effect."""
    stepper = Stepper(work, before)
    types, r = stepper.code.types, stepper.r
    last: tuple[CoreInstruction, list[Any]] | None = None
    for step in itertools.chain(stepper.steps(), [None]):
        if last is not None and (text := _judge(stepper, *last)):
            return Maker(work, last[0].location if last[0].location.line else work.site.location, text)
        last = None
        if step is not None and not isinstance(step, Handover):
            computes = step.opcode in PURE and is_float(types[step.results[0]].dtype)
            if computes or step.opcode in ("matmul", "call"):
                last = step, [r[o].array().copy() if isinstance(r[o], Ref) else r[o] for o in step.operands]
    return None


def _judge(stepper: Stepper, step: CoreInstruction, operands: list[Any]) -> str:
    """What a step made that is not finite, and from what. Nothing if it made none, or was given one."""
    judge = _judge_lanes if step.opcode in ELEMENTWISE else _judge_whole
    return judge(stepper, step, operands)


def _judge_lanes(stepper: Stepper, step: CoreInstruction, operands: list[Any]) -> str:
    """Each lane of an elementwise op has operands of its own."""
    result, *given = np.broadcast_arrays(stepper.r[step.results[0]], *operands)
    lanes = np.flatnonzero(np.all([~np.isfinite(result), *map(np.isfinite, given)], axis=0))
    if not lanes.size:
        return ""
    shown = ", ".join(f"{float(operand.flat[lanes[0]]):g}" for operand in given)
    dtype = stepper.code.types[step.results[0]].dtype
    return f"{op_name(step)}({shown}) makes {float(result.flat[lanes[0]])} in {dtype}"


def _judge_whole(stepper: Stepper, step: CoreInstruction, operands: list[Any]) -> str:
    """Any element that a product, a reduction or a kernel makes may come from any that it is given."""
    by_kernel = step.opcode == "call"
    floats = {
        register: old for register, old in zip(step.operands, operands, strict=True) if _holds_floats(old)
    }
    for target, made in _floats_made(stepper, step, floats).items():
        wrong = made[_is_wrong(made, by_kernel)]
        if not wrong.size:
            continue
        # What a kernel's own output held before is no input, as far as can be told.
        others = {register: old for register, old in floats.items() if not by_kernel or register != target}
        if any(_is_wrong(old, by_kernel).any() for old in others.values()):
            return ""
        ranges = [
            f"{stepper.names.get(register, 'an operand')} from {float(np.min(old)):g} to {float(np.max(old)):g}"
            for register, old in (others or floats).items()
            if np.size(old)
        ]
        where = stepper.names.get(target, stepper.code.types[target].dtype)
        return f"{op_name(step)} makes {float(wrong[0])} in {where}, with {', '.join(ranges) or 'no floats'}"
    return ""


def _floats_made(stepper: Stepper, step: CoreInstruction, before: dict[int, Any]) -> dict[int, Array]:
    """By register: a step's results, and the elements of its memrefs that it changed from a finite value."""
    made = {register: np.asarray(stepper.r[register]) for register in step.results}
    for register, old in before.items():
        if isinstance(stepper.r[register], Ref):
            new = stepper.r[register].array()
            made[register] = new[(old != new) & np.isfinite(old)]
    return {register: values for register, values in made.items() if _holds_floats(values)}
