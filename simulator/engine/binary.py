"""A Program made ready to execute. It is made once, and serves every dispatch."""

import functools
from typing import NamedTuple

from herdsim.simulator.compute.fit import overflow
from herdsim.simulator.compute.steering import Steering, find_steering
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.engine.codegen import Generated
from herdsim.simulator.engine.operands import BoundCode, needs_data
from herdsim.simulator.kernels.linker import Kernels
from herdsim.simulator.program.model import (
    Compute,
    Herd,
    Launch,
    Loop,
    Program,
    Ring,
    Transfer,
    captured,
    definitions,
    walk,
)


class HerdTraits(NamedTuple):
    is_empty: bool
    uses_host: bool
    writes_host: bool


class Binary:
    """`codes` has the evaluator of each run of code, and `kernels` the external functions that those call."""

    def __init__(self, program: Program, *, timing_only: bool) -> None:
        self._program = program
        self.kernels = Kernels(program)
        self.kernels.bind_all()
        herds = [entry for entry in walk(program.body) if isinstance(entry, Herd)]
        on_cores = {entry for herd in herds for entry in walk(herd.body)}
        self.codes = {
            entry: BoundCode(entry, program.device, self.kernels, on_core=entry in on_cores)
            for entry in walk(program.body)
            if isinstance(entry, Compute)
        }
        self.traits = {herd: self._traits(herd) for herd in herds}
        self._steering_inputs: dict[Compute, frozenset[int]] = {}
        self._drivers: dict[Herd | Ring | None, Generated] = {}
        if timing_only:
            for compute in self.steering.blind:
                raise needs_data(self.codes[compute].routine.data_dependence or compute.location)
            for compute, part in self.steering.slices.items():
                self.codes[compute].partly = self.codes[compute].routine.partly(*part)

    @functools.cached_property
    def steering(self) -> Steering:
        """The values that decide the course of a run, which even a timing-only run computes."""
        return find_steering(self._program, {compute: code.routine for compute, code in self.codes.items()})

    def steering_inputs(self, compute: Compute) -> frozenset[int]:
        """The scalars of a run of code that decide its cycles, its addresses or the course of the run."""
        from herdsim.simulator.compute.rehearsal import Rehearsals

        if compute not in self._steering_inputs:
            code, part, checks = (
                self.codes[compute],
                self.steering.slices.get(compute),
                Rehearsals(compute.code),
            )
            found = (i for i in code.scalars if part and compute.code.block.args[i] in part.registers)
            own = code.routine.timing_inputs.union(found, checks.inputs if checks.needed else ())
            self._steering_inputs[compute] = own
        return self._steering_inputs[compute]

    @property
    def may_fail(self) -> bool:
        """Whether any of its code can on some data."""
        return any(code.routine.may_fail for code in self.codes.values())

    def warnings(self) -> list[Diagnostic]:
        """What the code and its kernels have found so far, each once."""
        found = (one for code in self.codes.values() for one in code.routine.warnings)
        return list(dict.fromkeys((*found, *self._too_large)))

    @functools.cached_property
    def _too_large(self) -> list[Diagnostic]:
        routines = {compute: code.routine for compute, code in self.codes.items()}
        return [one for herd in self.traits for one in overflow(self._program.device.core, herd, routines)]

    def mixes(self) -> dict[Compute, dict[str, float]]:
        """What the cycles of each run of code rest on."""
        return {compute: code.routine.bills.parts() for compute, code in self.codes.items()}

    def _traits(self, herd: Herd) -> HerdTraits:
        ops = [entry for entry in walk(herd.body) if isinstance(entry, Transfer | Compute)]
        transfers = (entry for entry in ops if isinstance(entry, Transfer))
        host = [entry for entry in transfers if self._program.buffers[entry.view.buffers[0]].level == "L3"]
        return HerdTraits(not ops, bool(host), any(not transfer.put for transfer in host))

    @functools.cached_property
    def _counters(self) -> set[str]:
        loops = (entry for entry in walk(self._program.body) if isinstance(entry, Loop | Launch))
        return {name for loop in loops for name in definitions(loop)}

    def driver(self, scope: Herd | Ring) -> Generated:
        if scope not in self._drivers:
            body, ids = (scope.body, scope.ids) if isinstance(scope, Herd) else (scope, ())
            inherited = sorted(self._counters.intersection(captured(scope)))
            self._drivers[scope] = Generated(body, [*ids, *captured(scope)], inherited=inherited)
        return self._drivers[scope]

    def main(self, registers: list[str]) -> Generated:
        """The controller's driver, which starts with these registers."""
        if None not in self._drivers:
            results = [entry for _, entry in self._program.results]
            self._drivers[None] = Generated(self._program.body, registers, results)
        return self._drivers[None]
