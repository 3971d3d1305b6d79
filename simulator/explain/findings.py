"""Collects the diagnostics of one dispatch. The rest of this package is imported only when there is one to word."""

from collections.abc import Iterable

import numpy as np

from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Related
from herdsim.simulator.engine import facts
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.trace import LIFE_FIELDS, Trace
from herdsim.simulator.engine.trips import in_context
from herdsim.simulator.explain.outputs import unawaited_output, unwritten_outputs
from herdsim.simulator.explain.wording import op_name
from herdsim.simulator.program.model import Program


class Findings:
    """Keeps the first diagnostic of each kind at each place. Some `came_early` if the dispatch was still running."""

    def __init__(self, program: Program, *, checks: bool) -> None:
        self._program, self._checks = program, checks
        self.clear()

    def clear(self) -> None:
        self.diagnostics: dict[object, Diagnostic] = {}
        self._seen: set[object] = set()
        self.came_early = False

    def _keep(self, diagnostics: Iterable[Diagnostic | None]) -> None:
        for found in filter(None, diagnostics):
            places = frozenset((found.location, *(other.location for other in found.related)))
            self.diagnostics.setdefault((found.code, places), found)

    def _is_first(self, *key: object) -> bool:
        """A loop finds the same thing again and again, and only the first is worded."""
        return key not in self._seen and not self._seen.add(key)  # type: ignore[func-returns-value]

    def add(self, finding: facts.Finding) -> None:
        """Word what the engine has just found."""
        match finding:
            case facts.UseAfterFree(_, handle) if self._checks and self._is_first(handle.buffer):
                self.diagnostics[handle.buffer] = _use_after_free(finding)
            case facts.TokenPassed() if self._is_first(*finding):
                self._keep([_token_passed(finding)])
            case facts.UnawaitedOutput(get) if self._checks and self._program.iron:
                from herdsim.simulator.explain.iron.leftovers import unawaited_drain

                self._keep([unawaited_drain(get.site)])
            case facts.UnawaitedOutput(get) if self._checks:
                self._keep([unawaited_output(get)])
            case facts.Race():
                from herdsim.simulator.explain.races import race

                found = race(self._program, *finding)
                if found is not None and self._program.iron:
                    from herdsim.simulator.explain.iron.parameters import reworded

                    found = reworded(self._program, finding, found)
                self._keep([found])
            case facts.ParameterChanged(write):
                from herdsim.simulator.explain.iron.parameters import stale_after

                self._keep(stale_after(self._program, write))
            case facts.UnwrittenUse() if self._is_first(finding.work.site, finding.buffer):
                from herdsim.simulator.explain.initialisation import unwritten_use

                self._keep([unwritten_use(finding)])
            case facts.UnwrittenOutput() if self._is_first(finding.put.site, finding.get.site):
                from herdsim.simulator.explain.initialisation import unwritten_output

                self._keep([unwritten_output(finding)])

    @staticmethod
    def conflicts(pair: facts.Race) -> bool:
        from herdsim.simulator.explain.races import conflict

        return conflict(*pair) is not None

    def halted(self, halt: facts.Halt) -> HerdsimError:
        from herdsim.simulator.explain.bounds import explain

        fault, tile, trip = halt.args
        return in_context(explain(self._program, fault), tile, trip)

    def unloading(self, machine: Machine) -> None:
        """A configuration has finished. Report what it leaves behind."""
        streams = machine.controller.fabric.streams
        held = any(receiver.held for stream in streams for receiver in stream.receivers)
        if held or len(machine.scheduler.open) > 2:
            from herdsim.simulator.explain.stalls import stranded

            self._keep(stranded(machine))

    def dispatch_ended(self, machine: Machine) -> None:
        self.came_early = bool(self.diagnostics)
        if self._checks and self._program.iron:
            from herdsim.simulator.explain.iron.leftovers import loose_ends

            self._keep(loose_ends(machine))
        if self._checks:
            self._keep(unwritten_outputs(self._program, machine.controller.host_writes))
            if machine.controller.loaded is None:
                self._keep(_leaks(self._program, machine.context.trace))

    def deadlock(self, machine: Machine) -> Diagnostic:
        """Explain a stall. That runs the machine on with deeper channels, and what it finds then is not kept."""
        from herdsim.simulator.explain.depths import with_depths
        from herdsim.simulator.explain.iron.stalls import hang
        from herdsim.simulator.explain.stalls import deadlock

        found, self.diagnostics = self.diagnostics, {}
        diagnostic = hang(machine) if self._program.iron else with_depths(machine, deadlock(machine))
        machine.controller.settle()
        self.diagnostics = found
        return diagnostic


def _use_after_free(finding: facts.UseAfterFree) -> Diagnostic:
    site, handle = finding
    message = f"{handle.buffer.name} is used after it was freed; buffers are static, so its contents remain"
    related = (Related(handle.freed_at, "freed here"),)
    return Diagnostic("note", "use-after-free", message, site.location, related, "free it after its last use")


def _token_passed(finding: facts.TokenPassed) -> Diagnostic:
    later, earlier = finding
    message = (
        f"{op_name(later)} runs alongside {op_name(earlier)}, and does not wait for its token\n"
        "the put between them does not fit its channel, and on the hardware no token starts a core"
    )
    related = (Related(earlier.location, "the token is made here"),)
    hint = "the channel orders them already, so the token can go"
    return Diagnostic("note", "free-running", message, later.location, related, hint)


def _leaks(program: Program, trace: Trace) -> list[Diagnostic]:
    lives = np.frombuffer(trace.lives, np.int64).reshape(-1, len(LIFE_FIELDS))
    slots = list(trace.slots)
    unfreed = sorted(set(lives[lives[:, 3] == 0, 0].tolist()))
    hint = "buffers are static, so this costs nothing on the device; it stays live in the occupancy plot"
    return [
        Diagnostic("note", "leak", f"{buffer.name} is never freed", buffer.location, (), hint)
        for buffer in dict.fromkeys(program.buffers[slots[slot].buffer] for slot in unfreed)
        if not buffer.initial
    ]
