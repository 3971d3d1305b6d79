"""Which run of a script each diagnostic belongs to, and what that makes of the run. Runs are numbered from 1."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from herdsim.simulator.diagnostics import Diagnostic


class Verdict(NamedTuple):
    """`own` are the diagnostics of one run. Each of the `others` has the number of its run, or 0 for the script's."""

    own: Sequence[Diagnostic]
    compared: bool = False
    others: Sequence[tuple[int, Diagnostic]] = ()

    def of_severity(self, severity: str) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.own if diagnostic.severity == severity]


@dataclass
class Verdicts:
    """`compared` has the runs whose outputs were checked, and `runs_before` how many had ended at each diagnostic."""

    found: dict[int, dict[Diagnostic, None]] = field(default_factory=dict)
    compared: set[int] = field(default_factory=set)
    runs_before: dict[Diagnostic, int] = field(default_factory=dict)

    def add(self, run: int, diagnostics: Collection[Diagnostic], compared: bool) -> None:
        if run and diagnostics:
            self.found.setdefault(run, {}).update(dict.fromkeys(diagnostics))
        if run and compared:
            self.compared.add(run)

    def _owners(self) -> dict[Diagnostic, int]:
        return {diagnostic: run for run, found in reversed(self.found.items()) for diagnostic in found}

    def since(self, runs: int) -> list[Diagnostic]:
        """What came after the last of `runs` finished runs, and belongs to none."""
        owners = self._owners()
        return [one for one, before in self.runs_before.items() if before == runs and one not in owners]

    def has_failed_attempt(self, runs: int) -> bool:
        """Whether a further program failed to compile or to run. The script's own exception is no such thing."""
        return any(one.severity == "error" and one.code != "script" for one in self.since(runs))

    def outcome(self, run: int) -> str:
        errors = [one.code for one in self.found.get(run, ()) if one.severity == "error"]
        return (
            f"failed: {errors[0]}" if errors else "passed" if run in self.compared else "outputs not checked"
        )

    def of_run(self, run: int, runs: int, of_result: Iterable[Diagnostic]) -> Verdict:
        """`run` is one of `runs` finished runs, or the attempt that failed after them."""
        own = dict.fromkeys([*of_result, *self.found.get(run, ())])
        ends_well = not self.has_failed_attempt(runs)
        if runs == 0 or (runs == 1 and ends_well):
            own |= dict.fromkeys(self.runs_before)
        # A script that checks its outputs by itself says that they are wrong by failing.
        elif run > runs or (run == runs and ends_well and run not in self.compared):
            own |= dict.fromkeys(self.since(runs))
        owners = self._owners()
        others = [(owners.get(one, 0), one) for one in self.runs_before if one not in own]
        return Verdict(list(own), run in self.compared, others)
