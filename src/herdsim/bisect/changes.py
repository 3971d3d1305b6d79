"""Compares a stage with the one before it, and says where they part."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from herdsim.bisect.trials import Output, Trial
from herdsim.compiler.ir.ops import Op, constant_of
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.explain.outputs import last_writer
from herdsim.simulator.explain.wording import clusters
from herdsim.simulator.program.dtypes import Array

_ELEMENTS_SHOWN, _OPS_SHOWN = 5, 4
# A pass may reorder sums, which moves the last few bits of a float.
_DEFAULT_RTOL = {"bfloat16": 2**-5, "float16": 2**-8, "float32": 1e-4, "float64": 1e-9}


class Tolerance(NamedTuple):
    """For floats. With no `rtol`, it depends on the type."""

    rtol: float | None = None
    atol: float = 0.0

    def differing(self, before: Array, after: Array) -> Array:
        if before.dtype.name not in _DEFAULT_RTOL:
            return np.flatnonzero(before != after)
        rtol = _DEFAULT_RTOL[before.dtype.name] if self.rtol is None else self.rtol
        return np.flatnonzero(
            ~np.isclose(after.astype(float), before.astype(float), rtol, self.atol, equal_nan=True)
        )


class Change(NamedTuple):
    """`breaks` is false where findings only go away. It `is_grave` with a new error, or other values."""

    trial: Trial
    summary: str
    diagnostics: tuple[Diagnostic, ...]
    breaks: bool
    is_grave: bool


def change_at(
    trial: Trial, previous: Trial, with_values: Trial | None, tolerance: Tolerance
) -> Change | None:
    """`previous` is the last stage that had a verdict, and `with_values` the last that ran to its end."""
    new = [found for found in trial.findings if f"{found.severity}[{found.code}]" not in previous.verdict]
    summaries, wrong = [], []
    if trial.result is not None and with_values is not None:
        wrong = list(_wrong_values(with_values, trial, tolerance))
        summaries += [f"the values differ from those of stage {with_values.number}"] * bool(wrong)
    if trial.verdict != previous.verdict:
        was, now = (", ".join(each.verdict) or "no finding" for each in (previous, trial))
        summaries.append(f"the verdict goes from {was} to {now}")
    if not summaries:
        return None
    is_grave = bool(wrong) or any(found.severity == "error" for found in new)
    return Change(trial, ", and ".join(summaries), (*new, *wrong), bool(new or wrong), is_grave)


def _wrong_values(earlier: Trial, later: Trial, tolerance: Tolerance) -> Iterator[Diagnostic]:
    for before, after in zip(earlier.outputs(), later.outputs(), strict=False):
        if before.values.nbytes != after.values.nbytes:
            message = f"{after.name} has {after.values.nbytes:,} bytes, and had {before.values.nbytes:,}"
            yield Diagnostic("error", "mismatch", message, later.result.program.location)  # type: ignore[union-attr]
            continue
        new = after.values.reshape(-1)
        old = before.values.reshape(-1).view(new.dtype)
        positions = tolerance.differing(old, new)
        if positions.size:
            yield _explained(earlier, later, after, old, positions)


def _explained(earlier: Trial, later: Trial, output: Output, old: Array, positions: Array) -> Diagnostic:
    assert later.result is not None
    shape, new = output.values.shape, output.values.reshape(-1)
    lines = [f"{positions.size:,} of {new.size:,} elements of {output.name} differ"]
    lines += [f"they are {clusters(shape, positions)}"] if shape else []
    lines += [
        f"{[int(i) for i in np.unravel_index(at, shape)]} is {new[at]}, and was {old[at]}"
        for at in positions[:_ELEMENTS_SHOWN]
    ]
    writer = output.buffer and last_writer(
        later.result._host_writes, output.buffer, int(positions[0]) * new.itemsize
    )
    lines += [f"of the first, {writer.message}"] if writer else []
    changed = tuple(_changed_ops(earlier.stage.module, later.stage.module))[:_OPS_SHOWN]
    place = writer.location if writer else later.result.program.location
    return Diagnostic("error", "mismatch", "\n".join(lines), place, changed)


def _outline(op: Op) -> str:
    """An op without the names of its values, which every pass changes."""
    operands = [
        number
        if (number := constant_of(value)) is not None
        else value.op.name
        if value.op
        else value.owner.args.index(value)  # type: ignore[union-attr]
        for value in op.operands
    ]
    attributes = sorted((name, repr(value)) for name, value in op.attributes.items() if name != "id")
    return f"{op.name} {operands} {attributes} {[str(result.type) for result in op.results]}"


def _changed_ops(before: Op | None, after: Op | None) -> Iterator[Related]:
    assert before is not None and after is not None
    old, new = ([op for op in module.walk() if op.name != "arith.constant"] for module in (before, after))
    matcher = difflib.SequenceMatcher(None, list(map(_outline, old)), list(map(_outline, new)))
    for kind, old_start, _, new_start, _ in matcher.get_opcodes():
        if kind == "delete":
            yield Related(old[old_start].location, f"this {old[old_start].name} is gone at this stage")
        elif kind != "equal":
            op = new[new_start]
            yield Related(
                op.location, f"this {op.name} is {'new' if kind == 'insert' else 'changed'} at this stage"
            )
