"""Finds a recorded sequence that was written for an mlir-aie in which a transfer with no group is waited for at once.

Versions from November 2025 on wait at the end of the sequence, and nothing in a script says which it was written
for. So a sequence is taken as the older kind only where the newer meaning cannot be what its author wanted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.compiler.frontend.iron.taps import TensorAccessPattern
from herdsim.compiler.frontend.iron.transfers import RuntimeData
from herdsim.simulator.diagnostics import Diagnostic, Location, Related

_SHIM_DESCRIPTORS = 16


class Step(NamedTuple):
    """A fill or a drain of the fifo `target`, or the setting of the barrier `target`."""

    verb: str
    target: Any
    location: Location
    wait: bool = False
    data: Any = None
    tap: Any = None


def _last_address(tap: TensorAccessPattern) -> int:
    return tap.offset + int(sum((size - 1) * stride for size, stride in tap.transformation_dims))


def _reads_output(fill: Step, drain: Step) -> bool:
    if fill.data is not drain.data or not isinstance(fill.data, RuntimeData):
        return False
    taps = [step.tap or step.data.default_tap() for step in (fill, drain)]
    if not all(isinstance(tap, TensorAccessPattern) for tap in taps):
        return False
    if max(tap.offset for tap in taps) > min(map(_last_address, taps)):
        return False
    return bool(np.isin(taps[0]._addresses(), taps[1]._addresses(), kind="table").any())


def _dependence(before: Sequence[Step], drain: Step, after: Sequence[Step]) -> Related | None:
    """A step of a later round that goes wrong unless the drain has ended. `after` ends with a wait."""
    barriers = {step.target for step in before if step.verb == "set"}
    # Where the drain overwrites an input, a fill of another fifo may be meant to read that input too.
    in_place = {step.target for step in before if step.verb == "fill" and _reads_output(step, drain)}
    for position, step in enumerate(after):
        if step.verb == "fill" and in_place <= {step.target} and _reads_output(step, drain):
            return Related(step.location, "this fill reads what the drain writes")
        if step.target in barriers and any(later.target is drain.target for later in after[position:]):
            return Related(step.location, "this sets the barrier for the next round")
    return None


def reliance_on_early_waits(steps: Sequence[Step]) -> Diagnostic | None:
    """The warning for a sequence with no task groups that needs its waits on the spot."""
    waits = [position for position, step in enumerate(steps) if step.wait and step.verb == "drain"]
    if len(waits) < 2 or not any(step.verb == "fill" for step in steps[: waits[0]]):
        return None
    first = steps[waits[0]]
    ((fifo, tasks),) = Counter(step.target for step in steps if step.verb != "set").most_common(1)
    if tasks > _SHIM_DESCRIPTORS:
        reason = (
            f"{fifo.name} has {tasks} transfers, and its shim holds {_SHIM_DESCRIPTORS} that are not freed"
        )
        return _warning(first, Related(fifo.location, reason))
    for at in waits[:-1]:
        if found := _dependence(steps[:at], steps[at], steps[at + 1 : waits[-1] + 1]):
            return _warning(steps[at], found)
    return None


def _warning(drain: Step, reason: Related) -> Diagnostic:
    message = (
        "this drain has to be waited for on the spot, as only mlir-aie before November 2025 does with no task group\n"
        "it runs that way here; later versions wait at the end of the sequence"
    )
    hint = "put each round's fills and drains in a task group, and finish it before the next round"
    return Diagnostic("warning", "toolchain", message, drain.location, (reason,), hint)
