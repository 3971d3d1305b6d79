"""What `herdsim run` and `herdsim exec` show of their runs: the summaries, the plot, the trace and the page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from herdsim.cli.options import check_outputs
from herdsim.runs import KEPT_RUNS, Entry, Runs
from herdsim.session import Session
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.summary import MOST_DESIGNS, summarise_total
from herdsim.simulator.report.total import longest

_NUMBER = "{run}"


def summaries(runs: Runs, latest: Sequence[object], profile: bool = False) -> Iterator[str]:
    """What a terminal gets: each of a few runs or the last of many, and then their total.

    With `profile`, the last run of each of the longest designs is accounted for.
    """
    if len(runs) > KEPT_RUNS:
        yield f"{len(runs) - 1:,} earlier runs are not shown; --json has them all"
    yield from map(str, latest[-1:] if len(runs) > KEPT_RUNS else latest)
    if len(runs) > 1:
        yield summarise_total(runs.total())
    if profile:
        from herdsim.simulator.report.account.text import Profile

        designs = runs.last_of_each_design()
        yield from (f"\n{Profile(design['run'])}" for design in longest(designs, "latency_us", MOST_DESIGNS))
        if len(designs) > MOST_DESIGNS:
            yield f"\n--json has the profiles of all {len(designs):,} designs"


def _outcomes(session: Session) -> list[tuple[Entry, str]]:
    return [(entry, session.verdicts.outcome(n)) for n, entry in enumerate(session.runs.entries(), 1)]


class Views:
    """The file for each kind of view that is wanted. Making it checks them against the command's other files."""

    def __init__(
        self, paths: Mapping[str, str | None], outputs: Iterable[str | None], inputs: Iterable[str | None]
    ) -> None:
        self._paths = {kind: path for kind, path in paths.items() if path is not None}
        self._outputs, self._inputs = list(outputs), list(inputs)
        for kind, path in self._paths.items():
            suffix_of(kind, path)
        self._files(1, 1)
        self.shows_every_run = any(_NUMBER in path for path in self._paths.values())

    def _files(self, runs: int, pages: int) -> list[tuple[str, str, int]]:
        """Each file's kind, name and run. It shows the last run, unless its name has a place for a number."""
        files = [
            (kind, path.replace(_NUMBER, str(number)), number)
            for kind, path in self._paths.items()
            for last in [pages if kind == "report" else runs]
            for number in range(1 if _NUMBER in path else last, last + 1)
        ]
        check_outputs([path for _, path, _ in files], self._inputs)
        check_outputs([*self._outputs, *(path for _, path, _ in files)])
        return files

    def write(self, session: Session, program: str, status: int = 0) -> list[str]:
        """Write the files, and return what the user should be told of them. `status` is that of a command."""
        remarks: list[str] = []
        if not self._paths:
            return remarks
        finished, stalled = len(session.runs), [session.failed_result] if session.failed_result else []
        count, kept = finished + len(stalled), [*session.runs.latest, *stalled]
        # A program that did not compile, or failed as it ran, has a page but nothing to draw.
        pages = finished + bool(stalled or not finished or session.verdicts.has_failed_attempt(finished))
        total = session.runs.total() if finished > 1 else None
        outcomes = _outcomes(session) if "report" in self._paths else []
        for kind, path, number in self._files(max(count, 1), pages):
            run = kept[number - count - 1] if number <= count else None
            if kind == "report":
                from herdsim.simulator.report.page import Script, write_page

                script = Script(
                    program, outcomes, number, total, session.strict, status, _NUMBER in self._paths[kind]
                )
                write_page(
                    path,
                    run,
                    session.verdicts.of_run(number, finished, run.diagnostics if run else ()),
                    script,
                )
            elif run is None:
                remarks.append(f"{path} is not written, because no run finished.")
            elif kind == "plot":
                run.plot(path)
            else:
                from herdsim.simulator.report.perfetto import write_trace

                if (traced := write_trace(run, path, total)) < run.cycles:
                    remarks.append(
                        f"{path} has only the first {traced:,} of {run.cycles:,} cycles, so that a viewer can load it."
                    )
        if count > 1 and (single := [path for path in self._paths.values() if _NUMBER not in path]):
            advice = f"With {_NUMBER} in its name, each run gets a file."
            remarks.append(f"{', '.join(single)}: the last of {count} runs. {advice}")
        return remarks
