"""A program that stays on the device between dispatches."""

import weakref
from functools import cached_property

from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.program.model import Program, operands, walk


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

    @cached_property
    def touched(self) -> dict[int, bool]:
        """The numbers of the buffers that the program uses, and whether it writes each."""
        found: dict[int, bool] = {}
        for operand in (entry for step in walk(self.program.body) for entry in operands(step)):
            found |= {number: operand.writes or found.get(number, False) for number in operand.view.buffers}
        return found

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
