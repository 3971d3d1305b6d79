"""The files of `herdsim run` that show a run: its plot, its trace and its page."""

from collections.abc import Iterable, Mapping

from herdsim.cli.console import say
from herdsim.cli.options import check_outputs
from herdsim.session import Session
from herdsim.simulator.report.formats import suffix_of
from herdsim.simulator.report.result import Result

_NUMBER = "{run}"


class Views:
    """The file for each kind of view that is wanted. Making it checks them against the command's other files."""

    def __init__(
        self, paths: Mapping[str, str | None], outputs: Iterable[str | None], inputs: Iterable[str | None]
    ) -> None:
        self._paths = {kind: path for kind, path in paths.items() if path is not None}
        self._outputs, self._inputs = list(outputs), list(inputs)
        for kind, path in self._paths.items():
            suffix_of(kind, path)
        self._files([])

    def _files(self, runs: list[Result]) -> list[tuple[str, str, Result | None]]:
        """A file shows the last run, unless its name has a place for the number of each."""
        numbered: list[tuple[int, Result | None]] = list(enumerate(runs, 1)) or [(1, None)]
        files = [
            (kind, path.replace(_NUMBER, str(number)), run)
            for kind, path in self._paths.items()
            for number, run in (numbered if _NUMBER in path else numbered[-1:])
        ]
        check_outputs([path for _, path, _ in files], self._inputs)
        check_outputs([*self._outputs, *(path for _, path, _ in files)])
        return files

    def write(self, session: Session, program: str) -> None:
        if not self._paths:
            return
        runs = list(session.results)
        runs += [session.failed_result] if session.failed_result else []
        for kind, path, run in self._files(runs):
            if kind == "report":
                from herdsim.simulator.report.page import write_page

                write_page(
                    path, run, session.diagnostics, runs=runs, name=program, failed=bool(session.exit_status)
                )
            elif run is None:
                say(f"{path} is not written, because no run finished.")
            elif kind == "plot":
                run.plot(path)
            else:
                from herdsim.simulator.report.perfetto import write_trace

                if (traced := write_trace(run, path)) < run.cycles:
                    say(
                        f"{path} has only the first {traced:,} of {run.cycles:,} cycles, so that a viewer can load it."
                    )
        if len(runs) > 1 and (single := [path for path in self._paths.values() if _NUMBER not in path]):
            advice = f"With {_NUMBER} in its name, each run gets a file."
            say(f"{', '.join(single)}: the last of {len(runs)} runs. {advice}")
