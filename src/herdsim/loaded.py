"""A program that stays on the device between dispatches."""

import weakref

from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.program.model import Program


class Loaded:
    """Give it to `Session.run` in place of its program, and on-chip state carries over from call to call.

    It may outlive the session that made it, as in a fixture that several tests share. A session that runs
    with other options gets the design loaded afresh, since the state of one kind of run is no use to another.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._designs: dict[tuple[bool, bool], LoadedDesign] = {}
        # A design holds the processes of its kernels, and few scripts unload.
        weakref.finalize(self, _unload, self._designs)

    def design(self, *, timing_only: bool, checks: bool) -> LoadedDesign:
        if (options := (timing_only, checks)) not in self._designs:
            self.unload()
            self._designs[options] = LoadedDesign(self.program, timing_only=timing_only, checks=checks)
        return self._designs[options]

    def unload(self) -> None:
        """Forget the state. The next dispatch starts as the first did."""
        _unload(self._designs)


def _unload(designs: dict[tuple[bool, bool], LoadedDesign]) -> None:
    while designs:
        designs.popitem()[1].unload()
