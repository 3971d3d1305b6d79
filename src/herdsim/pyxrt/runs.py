"""Kernels and their runs. A run is over by the time that it has been started."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.artifacts import Artifact
from herdsim.compiler.frontend.builders.errors import as_int, expect, is_integer, wrong
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.loaded import Loaded
from herdsim.pyxrt.buffers import bo
from herdsim.pyxrt.designs import LEADING_ARGUMENTS, hw_context, xclbin
from herdsim.pyxrt.devices import Constant, refusal
from herdsim.session import Session
from herdsim.simulator.engine.arguments import InPlace


class ert_cmd_state(Constant):
    ERT_CMD_STATE_NEW = 1
    ERT_CMD_STATE_QUEUED = 2
    ERT_CMD_STATE_COMPLETED = 4
    ERT_CMD_STATE_ERROR = 5
    ERT_CMD_STATE_ABORT = 6
    ERT_CMD_STATE_SUBMITTED = 7
    ERT_CMD_STATE_TIMEOUT = 8
    ERT_CMD_STATE_NORESPONSE = 9


class kernel(PublicObject):
    """Calling it starts a run, and gives the run."""

    def __init__(self, context: hw_context, name: str) -> None:
        self._context = expect(context, hw_context, "the context of a kernel")
        context._binary._check_kernel(name)
        self._takes_instructions = isinstance(context._binary, xclbin)
        self._sequence: Artifact | None = None if self._takes_instructions else context._binary._artifact

    def group_id(self, argument: int) -> int:
        """There is one bank of memory."""
        return 0

    def __call__(self, *arguments: Any) -> run:
        started = run(self)
        for position, argument in enumerate(arguments):
            # The binding passes over None, which hosts give for the instructions that a module holds.
            if argument is not None:
                started.set_arg(position, argument)
        started.start()
        return started

    def _dispatch(self, arguments: dict[int, Any]) -> None:
        sequence = self._sequence
        if sequence is None:
            buffer = expect(arguments.get(1), bo, "argument 1 of a kernel", "the buffer of its instructions")
            buffer._memory.before_run(*buffer._span(), "the buffer of instructions")
            if not (instructions := buffer._bytes().tobytes().rstrip(b"\0")):
                raise refusal(
                    "the buffer of instructions holds only zeros", "write the instruction file to it"
                )
            sequence = self._context._sequence(instructions)
        first = LEADING_ARGUMENTS * self._takes_instructions
        count = len(sequence.program.arguments)
        given = [arguments.get(position) for position in range(first, first + count)]
        _run_in_place(self._context._design(sequence), given, count - sequence.optional)


def _run_in_place(loaded: Loaded, given: Sequence[Any], required: int) -> None:
    """As on the device, an argument that the design never touches may be anything, or be left out."""
    program, values, written = loaded.program, [], []
    for position, (parameter, argument) in enumerate(zip(program.arguments, given, strict=True)):
        what = f"argument {position} of {program.name}"
        if parameter.buffer is None:
            if isinstance(argument, bo) or (argument is None and position < required):
                raise wrong(what, "an integer", argument)
            values.append(argument)
        elif parameter.buffer not in loaded.touched or (argument is None and position >= required):
            values.append(np.zeros(0, np.uint8) if program.iron else None)
        else:
            buffer = expect(argument, bo, what, "a buffer object")
            buffer._memory.before_run(*buffer._span(), what)
            values.append(buffer._bytes().view(InPlace))
            written += [(buffer, what)] * loaded.touched[parameter.buffer]
    Session.current().run(loaded, values, raw=True)
    for buffer, what in written:
        buffer._memory.after_run(*buffer._span(), what)


class run(PublicObject):
    """It keeps its arguments, and can be started again."""

    def __init__(self, of: kernel) -> None:
        self._kernel = expect(of, kernel, "what is run")
        self._arguments: dict[int, Any] = {}
        self._state = ert_cmd_state.ERT_CMD_STATE_NEW

    def set_arg(self, position: int, value: Any) -> None:
        position = as_int(position, "the position of an argument", 0)
        if not (isinstance(value, bo) or is_integer(value)):
            raise wrong(f"argument {position} of a kernel", "a buffer object or an integer", value)
        self._arguments[position] = value

    def start(self) -> None:
        """A dispatch that fails raises its diagnostic, where the hardware would time out."""
        self._state = ert_cmd_state.ERT_CMD_STATE_ERROR
        self._kernel._dispatch(self._arguments)
        self._state = ert_cmd_state.ERT_CMD_STATE_COMPLETED

    def state(self) -> ert_cmd_state:
        return self._state

    def wait(self, timeout_ms: int = 0) -> ert_cmd_state:
        return self._state

    def wait2(self, timeout: Any = None) -> None:
        """Gives no state, as in XRT, where it raises for a run that failed."""


class runlist(PublicObject):
    """Runs of one context, which are dispatched in turn."""

    def __init__(self, context: hw_context) -> None:
        self._context = expect(context, hw_context, "the context of a runlist")
        self._runs: list[run] = []

    def add(self, entry: run) -> None:
        if expect(entry, run, "what is added to a runlist")._kernel._context is not self._context:
            raise refusal("the run belongs to another context than the runlist")
        self._runs.append(entry)

    def execute(self) -> None:
        for entry in self._runs:
            entry.start()

    def wait(self, timeout: Any = None) -> None:
        """Its runs are over by the time that it has been executed."""
