"""Runs each stage on the same inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.bisect.stages import Stage
from herdsim.compiler.frontend.outside.verbatim import require_ops
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Location, ProgramError
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Program
from herdsim.simulator.report.result import Result


class Output(NamedTuple):
    """A buffer argument after the run, or a result, which has no `buffer`."""

    name: str
    values: Array
    buffer: Buffer | None = None


class Trial(NamedTuple):
    """`findings` are the error, if there is one, and the warnings. A stage that could not run has an `obstacle`."""

    number: int
    stage: Stage
    findings: tuple[Diagnostic, ...] = ()
    result: Result | None = None
    obstacle: Diagnostic | None = None

    @property
    def verdict(self) -> list[str]:
        return sorted({f"{found.severity}[{found.code}]" for found in self.findings})

    def outputs(self) -> list[Output]:
        """Results come last, so that one lines up with the argument that a later pass makes of it."""
        assert self.result is not None
        program, outputs = self.result.program, []
        for position, (parameter, flat) in enumerate(
            zip(program.arguments, self.result.arguments, strict=True)
        ):
            if parameter.buffer is not None:
                buffer = program.buffers[parameter.buffer]
                values = flat.view(np.uint8).view(dtypes.numpy_dtype(buffer.dtype))
                shaped = (
                    values
                    if -1 in buffer.shape
                    else values[: np.prod(buffer.shape, dtype=int)].reshape(buffer.shape)
                )
                outputs.append(Output(f"argument {position} ({buffer.name})", shaped, buffer))
        return outputs + [
            Output(f"result {position}", array) for position, array in enumerate(self.result.results)
        ]


def made_up_inputs(program: Program, seed: int) -> list[Any]:
    """Small positive numbers with few bits, so that a change in the order of sums rarely changes them."""
    generator, inputs = np.random.default_rng(seed), list[Any]()
    for parameter in program.arguments:
        shape = None if parameter.buffer is None else program.buffers[parameter.buffer].shape
        if shape is None or -1 in shape:
            inputs.append(None)
        else:
            is_float = dtypes.is_float(parameter.dtype)
            numbers = generator.integers(1, 17, shape) / 8 if is_float else generator.integers(1, 100, shape)
            inputs.append(np.asarray(numbers).astype(dtypes.numpy_dtype(parameter.dtype)))
    return inputs


class Bench:
    """Without `inputs`, it makes some up for the first stage that compiles."""

    def __init__(
        self, session: Session, options: Mapping[str, Any], inputs: Sequence[Any] | None, seed: int
    ) -> None:
        self._session, self._options, self._inputs, self._seed = session, options, inputs, seed

    def attempt(self, number: int, stage: Stage) -> Trial:
        if stage.module is None:
            assert stage.problem is not None
            # A pass that fails is a change of verdict. A dump that cannot be read says nothing of the compiler.
            if stage.problem.diagnostic.code == "toolchain":
                return Trial(number, stage, stage.problem.diagnostics[:1])
            return Trial(number, stage, obstacle=stage.problem.diagnostic)
        try:
            result = self._run(stage)
        except ProgramError as problem:
            return Trial(number, stage, problem.diagnostics[:1])
        except HerdsimError as problem:
            return Trial(number, stage, obstacle=problem.diagnostic)
        return Trial(
            number, stage, tuple(found for found in result.diagnostics if found.severity != "note"), result
        )

    def _run(self, stage: Stage) -> Result:
        assert stage.module is not None
        with self._session.recording_errors(Location(stage.name), counts=False):
            program = self._session.lower(require_ops(stage.module), **self._options)
        if self._inputs is None:
            self._inputs = made_up_inputs(program, self._seed)
        return self._session.run(program, self._inputs[: len(program.arguments)], counts=False, raw=True)
