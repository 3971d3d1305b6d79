"""Running a user's stand-in, and reporting what goes wrong in it."""

from __future__ import annotations

import inspect
import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error
from herdsim.simulator.kernels.call import Args, BoundKernel, Call, Operand
from herdsim.simulator.kernels.registry import StandIn, is_cycle_count
from herdsim.simulator.program.dtypes import is_float, numpy_dtype

# A runaway recursion has a thousand frames, of which the ends say everything.
_FRAMES_AT_EACH_END = 8


def bind_user(stand_in: StandIn, call: Call) -> BoundKernel:
    user = _UserKernel(stand_in, call)
    return BoundKernel(user.run, user.cycles, stand_in.reads, user.writes)


class _UserKernel:
    def __init__(self, stand_in: StandIn, call: Call) -> None:
        self.stand_in = stand_in
        self.call = call
        self.writes = call.memrefs if stand_in.writes is None else stand_in.writes
        for keyword, positions in (("reads", stand_in.reads), ("writes", self.writes)):
            if wrong := [i for i in positions if i not in call.memrefs]:
                hint = f"the memrefs are at {list(call.memrefs)}, counting from 0"
                raise self._fault(f"lists operand {wrong[0]} in {keyword}, which is not a memref", hint)
        self._check_arity(stand_in.function, "function")
        if callable(stand_in.cycles):
            self._check_arity(stand_in.cycles, "cycles function")

    def run(self, args: Args) -> tuple[Any, ...]:
        returned = self._invoke(self.stand_in.function, args, self.writes)
        results = self.call.results
        if not results:
            # `return np.add(a, b, out=c)` hands back an operand, and loses nothing.
            arrays = [args[i] for i in self.writes]
            in_place = isinstance(returned, np.ndarray) and any(
                np.may_share_memory(returned, a) for a in arrays
            )
            if returned is not None and not in_place:
                hint = "write the output in place, as in out[...] = value"
                raise self._fault("returned a value, but the function has no result", hint)
            return ()
        values = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
        if len(values) != len(results):
            hint = f"return ({', '.join(map(str, results))})"
            raise self._fault(f"returned {len(values)} values, but the function has {len(results)}", hint)
        return tuple(map(self._result, values, results))

    def cycles(self, args: Args) -> int:
        cycles = self.stand_in.cycles
        if callable(cycles):
            cycles = self._invoke(cycles, args, ())
            if not is_cycle_count(cycles):
                raise self._fault(f"gave {cycles!r} as its cycles", "return a number that is 0 or more")
        return math.ceil(cycles)

    def _invoke(self, function: Callable[..., Any], args: Args, writable: tuple[int, ...]) -> Any:
        given: list[Any] = []
        for position, (value, operand) in enumerate(zip(args, self.call.operands, strict=True)):
            if value is None:
                given.append(None)
            elif operand.shape is None:
                given.append(float(value) if is_float(operand.dtype) else int(value))
            else:
                # A view of its own, so that setting `.shape` or `.flags` leaves the simulator's alone.
                given.append(value.view())
                if position not in writable:
                    given[-1].flags.writeable = False
        try:
            return function(*given)
        except Exception as raised:
            raise self._raised(raised, given) from raised

    def _result(self, value: Any, wanted: Operand) -> Any:
        try:
            array = np.asarray(value)
        except ValueError:  # A ragged list.
            array = np.asarray(None)
        numeric = array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"
        if not numeric or array.shape != (wanted.shape or ()):
            found = Operand(array.dtype.name, array.shape or None) if numeric else type(value).__name__
            raise self._fault(f"returned {found} where the function returns {wanted}", f"return {wanted}")
        converted = array.astype(numpy_dtype(wanted.dtype))
        return converted[()] if wanted.shape is None else converted

    def _check_arity(self, function: Callable[..., Any], role: str) -> None:
        try:
            signature = inspect.signature(function)
        except ValueError:  # Some built-in functions publish none.
            return
        try:
            signature.bind(*self.call.operands)
        except TypeError:
            problem = (
                f"has a {role} that takes {signature}, but the call has {len(self.call.operands)} operands"
            )
            hint = f"take one argument for each of ({', '.join(map(str, self.call.operands))})"
            raise self._fault(problem, hint) from None

    def _raised(self, raised: Exception, given: Args) -> HerdsimError:
        frames = traceback.extract_tb(raised.__traceback__)[1:]
        del frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
        places = [
            Related(
                Location(frame.filename, frame.lineno or 0), f"in {frame.name}: {frame.line}".rstrip(": ")
            )
            for frame in frames
        ]
        hint = f"mend the stand-in; its operands are ({', '.join(map(str, self.call.operands))})"
        if isinstance(raised, ValueError) and "read-only" in str(raised):
            hint = f"list every operand that the stand-in writes; it has writes={self.writes}"
        if unknown := [i for i, value in enumerate(given) if value is None]:
            hint = f"cycles cannot depend on data, so operands {unknown} are None; work from the shapes"
        return self._fault(f"raised {type(raised).__name__}: {raised}".rstrip(": "), hint, places)

    def _fault(self, problem: str, hint: str, places: list[Related] | None = None) -> HerdsimError:
        related = places or [Related(self.stand_in.location, "the stand-in is registered here")]
        message = f"the stand-in for {self.call} {problem}"
        return error("stand-in", message, self.call.location, related=related, hint=hint)
