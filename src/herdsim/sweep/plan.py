"""Turns a grid into jobs, and collects their outcomes."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing

from herdsim import __version__
from herdsim.compiler.frontend import ambient
from herdsim.launcher import Kind
from herdsim.simulator.device.load import load_device, with_fields
from herdsim.simulator.device.write import format_json
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import read_text
from herdsim.sweep import reads
from herdsim.sweep.grid import Axis, field_value, points
from herdsim.sweep.job import Job, Outcome
from herdsim.sweep.journal import Journal
from herdsim.sweep.point import one_line

Runner = Callable[[Mapping[int, Job], float | None], Generator[tuple[int, Outcome], None, None]]


class Sweep:
    """The points of a grid, by number. Each has a job, unless its device cannot be built.

    `base` is the job without the axes. `device` holds for every point, unless an axis names devices.
    """

    def __init__(self, base: Job, kind: Kind, axes: Sequence[Axis], device: str | None) -> None:
        self.base, self.axes, self.points = base, tuple(axes), points(axes)
        self.jobs: dict[int, Job] = {}
        self.outcomes: dict[int, Outcome] = {}
        _check(base, kind, axes)
        for given in next((axis.values for axis in axes if axis.kind == "device"), filter(None, [device])):
            load_device(given)
        built, refusals = functools.cache(_device_json), []
        for number, values in enumerate(self.points):
            chosen = list(zip(axes, values, strict=True))
            name = next((value for axis, value in chosen if axis.kind == "device"), device)
            fields = tuple((axis.name, value) for axis, value in chosen if axis.kind == "field")
            words = [word for axis, value in chosen for word in axis.words(value)]
            try:
                self.jobs[number] = base._replace(
                    arguments=_joined(base.arguments, words), device=built(name, fields)
                )
            except HerdsimError as problem:
                refusals.append(problem)
                reason = one_line(problem.diagnostic.message)
                self.outcomes[number] = Outcome(status="refused", code=problem.diagnostic.code, reason=reason)
        if not self.jobs:
            raise refusals[0]
        self._common = [__version__, reads.own_digest(), *map(reads.digest, base.files)]

    def _key(self, number: int) -> str:
        return hashlib.sha256(json.dumps([self._common, self.jobs[number]]).encode()).hexdigest()

    def resume(self, journal: Journal, timeout_seconds: float | None) -> int:
        """Take the saved outcomes that still hold, and return how many there are."""
        found = {n: outcome for n in self.jobs if (outcome := journal.find(self._key(n), timeout_seconds))}
        self.outcomes |= found
        return len(found)

    def run(
        self, runner: Runner, journal: Journal, timeout_seconds: float | None
    ) -> Generator[Outcome, None, None]:
        """Run the points that have no outcome. Each is saved before it is yielded."""
        if waiting := {number: job for number, job in self.jobs.items() if number not in self.outcomes}:
            with closing(runner(waiting, timeout_seconds)) as outcomes:
                for number, outcome in outcomes:
                    journal.add(self._key(number), outcome)
                    self.outcomes[number] = outcome
                    yield outcome
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        seen: dict[str, str] = {}
        for outcome in self.outcomes.values():
            for name, digest in outcome.reads.items():
                if seen.setdefault(name, digest) != digest and not name.startswith("$"):
                    message = "the file changed during the sweep, so the points cannot be compared"
                    raise error("input", message, Location(name), hint="run the same command again")


def _joined(fixed: tuple[str, ...], swept: list[str]) -> tuple[str, ...]:
    """Swept flags come last, where they win and cannot swallow a positional argument."""
    end = fixed.index("--") if "--" in fixed else len(fixed)
    return (*fixed[:end], *swept, *fixed[end:])


def _device_json(name: str | None, fields: tuple[tuple[str, str], ...]) -> str | None:
    if name is None and not fields:
        return None
    device = load_device(name or ambient.default_device())
    return format_json(with_fields(device, {field: field_value(text) for field, text in fields}))


def _check(base: Job, kind: Kind, axes: Sequence[Axis]) -> None:
    """Refuse now what would refuse every point."""
    for path in (base.program, *base.kernels):
        read_text(path)
    if base.args_file and not os.path.isfile(base.args_file):
        raise error("input", "there is no such file", Location(base.args_file))
    if kind == "saved":
        message = "a saved program is compiled for one device and has no flags, so it cannot be swept"
        raise error("input", message, Location(base.program), hint="sweep its source")
    if kind == "script" and (base.function or base.args_file):
        raise error("input", "--function and --args are for .mlir files; a script brings its own data")
    if kind == "mlir" and (base.arguments or any(axis.kind in ("flag", "switch") for axis in axes)):
        hint = "sweep --field or --device"
        raise error("input", "only a script has flags and arguments", Location(base.program), hint=hint)
