"""Answers a dispatch from an earlier one that it must repeat, without simulating it.

A dispatch that is given the same scalars and sizes, and that finds on the chip the same values that steer it and the
same bytes written, takes the same course. Its cycles and its findings are known, and only its data has to be moved and
computed again. Designs that keep running between dispatches, and those that the arguments' data steers, are left out.
"""

import copy

from herdsim.simulator.engine.arguments import Arguments, read_results
from herdsim.simulator.engine.executions import Unplayable
from herdsim.simulator.engine.machine import Machine
from herdsim.simulator.engine.player import Mark
from herdsim.simulator.engine.tape import Tape
from herdsim.simulator.program.model import operands, walk
from herdsim.simulator.report.result import Result

__all__ = ["Replay", "Unplayable"]


class Replay:
    """`held` are the arguments that the machine ran on. Each later dispatch is copied into them, and out again."""

    def __init__(self, machine: Machine, held: Arguments, result: Result, mark: Mark | None) -> None:
        program = machine.program
        self._held = held
        self._tape = None if machine.context.options.timing_only else _tape(machine, mark)
        self._program, self._returned, self._binary = program, machine.returned, machine.binary
        self._result = result._without_data()
        self._result._host_writes, self._result._was_simulated = result._host_writes, False
        written = (entry.view for step in walk(program.body) for entry in operands(step) if entry.writes)
        self._written = {number for view in written for number in view.buffers}

    def play(self, arguments: Arguments) -> Result:
        self._result._work_out()
        result = copy.copy(self._result)
        if self._tape is not None:
            self._held.copy_from(arguments)
            self._tape.wires.clear()
            self._tape.play()
            arguments.copy_from(self._held, only=self._written)
            result.arguments, result.results = arguments.finals, read_results(self._program, self._returned)
        result.diagnostics = tuple(dict.fromkeys((*result.diagnostics, *self._binary.warnings())))
        return result


def _tape(machine: Machine, mark: Mark | None) -> Tape:
    if machine.player is None or mark is None:
        raise Unplayable
    return Tape(machine.player.since(mark), machine.player.wires)
