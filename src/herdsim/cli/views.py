"""The files of `herdsim run` that show a run: its plot, its trace and its page."""

from collections.abc import Iterable, Iterator, Mapping

from herdsim.cli.console import say
from herdsim.cli.options import check_outputs
from herdsim.session import Session
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.result import Result

_NUMBER = "{run}"


def check_views(views: Mapping[str, str], others: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """`views` has the file for each kind that is wanted, and `others` the command's other outputs."""
    for kind, path in views.items():
        suffix_of(kind, path)
    check_outputs([*others, *(path.replace(_NUMBER, "1") for path in views.values())], inputs)


def _files(path: str, runs: list[Result]) -> Iterator[tuple[str, Result | None]]:
    """A file shows the last run, unless its name has a place for the number of each."""
    if _NUMBER in path and runs:
        yield from ((path.replace(_NUMBER, str(number)), run) for number, run in enumerate(runs, 1))
    else:
        yield path.replace(_NUMBER, "1"), runs[-1] if runs else None


def write_views(
    views: Mapping[str, str], session: Session, program: str, taken: Iterable[str | None], *, failed: bool
) -> None:
    """`taken` are the files that must not be replaced."""
    runs = list(session.results)
    if stalled := session.failed_result:
        if not stalled._stalled:
            stalled.diagnostics += tuple(entry for entry in session.diagnostics if entry.code == "deadlock")
        runs.append(stalled)
    files = [(kind, *entry) for kind, path in views.items() for entry in _files(path, runs)]
    check_outputs([path for _, path, _ in files], taken)
    for kind, path, run in files:
        if kind == "report":
            from herdsim.simulator.report.page import write_page

            write_page(path, run, session.diagnostics, runs=runs, name=program, failed=failed)
        elif run is None:
            say(f"{path} is not written, because nothing ran.")
        elif kind == "plot":
            run.plot(path)
        else:
            from herdsim.simulator.report.perfetto import write_trace

            if (traced := write_trace(run, path)) < run.cycles:
                say(
                    f"{path} has the first {traced:,} of {run.cycles:,} cycles, because a viewer cannot load more."
                )
    if len(runs) > 1 and (single := [path for path in views.values() if _NUMBER not in path]):
        say(
            f"{', '.join(single)}: the last of {len(runs)} runs. With {_NUMBER} in its name, each run gets a file."
        )
