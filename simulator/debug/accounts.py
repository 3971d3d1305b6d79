"""Accounts for an element of an output, from a dispatch that was recorded."""

import contextlib
import dataclasses
import io
import math
import os
import re
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.simulator.debug.history import Chain, History
from herdsim.simulator.debug.nonfinite import NonFinite
from herdsim.simulator.debug.wording import Element, differences, lines_of, origin_of, straddles
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Related, error
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.engine.context import Tap
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer, Operand, Program, View
from herdsim.simulator.program.queries import type_of
from herdsim.simulator.report.result import Result

_TELLING_RUN = 16
_ELEMENT = re.compile(r"\s*(.+?)\s*\[\s*(\d+(?:\s*,\s*\d+)*)?\s*\]\s*")


def read_element(text: str) -> tuple[str, list[int]]:
    """The name and the index in `C[3, 5]`."""
    if (match := _ELEMENT.fullmatch(text)) is None:
        hint = "name an argument and an index, as in C[3, 5] or arg2[0]"
        raise error("input", f"{text!r} is not an element", hint=hint)
    return match[1], [int(number) for number in re.findall(r"\d+", match[2] or "")]


def outputs_of(result: Result) -> dict[str, tuple[Buffer, Array]]:
    """What can be explained after a run, with its flat values: the arguments, and the buffers that are returned whole.

    Each goes by its own name, and by its position, as `arg2` or `result0`.
    """
    program, found = result.program, dict[str, tuple[Buffer, Array]]()
    for position, argument in enumerate(program.arguments):
        if argument.buffer is not None:
            found[f"arg{position}"] = program.buffers[argument.buffer], values_of(result, position)
    for position, ((_, entry), values) in enumerate(zip(program.results, result.results, strict=True)):
        if isinstance(entry, Operand) and _is_whole(entry.view, program):
            found[f"result{position}"] = program.buffers[entry.view.buffers[0]], values.reshape(-1)
    for buffer, values in list(found.values()):
        found.setdefault(buffer.name, (buffer, values))
    return found


def _is_whole(view: View, program: Program) -> bool:
    shape = program.buffers[view.buffers[0]].shape
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return len(view.buffers) == 1 and (view.sizes, view.strides) == (shape, strides)


def element_at(buffer: Buffer, index: list[int], size: int) -> Element:
    """One number indexes the flat buffer, of which there are `size` elements."""
    shape = buffer.shape if len(index) != 1 else (size,)
    if len(index) == len(shape) and all(at < extent for at, extent in zip(index, shape, strict=True)):
        position = int(np.ravel_multi_index(index, shape)) if shape else 0
        if position < size:
            return Element(buffer, position)
    raise error("input", f"{buffer.name} is {type_of(buffer)}, and has no element {index}", buffer.location)


class Inquiry:
    """Runs a dispatch again on a design of its own, with taps. Kernels print nothing meanwhile."""

    def __init__(self, program: Program, arguments: Sequence[Any], raw: bool) -> None:
        self._design, self._arguments, self._raw = LoadedDesign(program, checks=False), arguments, raw
        self._history, self._nonfinite = History(), NonFinite()
        self._quiet = contextlib.ExitStack()

    def __enter__(self) -> "Inquiry":
        self._quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self._quiet.enter_context(np.errstate(all="ignore"))
        self._quiet.callback(self._design.unload)
        return self

    def __exit__(self, *_: object) -> None:
        self._quiet.close()

    def run(self, *, seeks_nan: bool) -> Result:
        taps: list[Tap] = [self._history, self._nonfinite] if seeks_nan else [self._history]
        return self._design.dispatch(self._arguments, raw=self._raw, taps=taps)

    def chain(self, element: Element) -> Chain:
        return self._history.follow(element.buffer, element.bytes)

    def first_nonfinite(self, chain: Chain) -> list[Related]:
        """The first maker among the runs of code that the chain goes through, if there is one."""
        sites = {task.site for link in chain.links.values() for task in link.tasks}
        for maker in (m for site, m in self._nonfinite.makers.items() if site in sites or not chain.is_whole):
            where = describe(maker.work.issuer.tile, maker.work.trip)
            text = f"the first value that is not finite is made here: {maker.text}"
            return [Related(maker.location, text + f"\nat {where}" * bool(where))]
        return []


def explain_element(
    program: Program, arguments: Sequence[Any], raw: bool, element: Element, value: Any
) -> Diagnostic:
    """A note with the element's chain. `value` is what it holds."""
    with Inquiry(program, arguments, raw) as inquiry:
        inquiry.run(seeks_nan=not np.isfinite(value))
        chain = inquiry.chain(element)
        related = (*inquiry.first_nonfinite(chain), *lines_of(chain, program))
    message = f"{origin_of(element, chain)}\nit holds {value}"
    return Diagnostic("note", "origin", message, element.buffer.location, related)


def values_of(result: Result, position: int) -> Array:
    """An argument after a run, flat and in the type that the program gives it."""
    dtype = result.program.arguments[position].dtype
    held = result.arguments[position].reshape(-1).view(np.uint8)
    return held[: held.size - held.size % dtypes.itemsize(dtype)].view(dtypes.numpy_dtype(dtype))


def position_holding(result: Result, values: Any) -> int | None:
    """The last argument that begins with these values, after a run."""
    flat = np.asarray(values).reshape(-1)
    if not np.can_cast(flat.dtype, float):
        return None
    for position, argument in reversed(list(enumerate(result.program.arguments))):
        if argument.buffer is not None:
            held = values_of(result, position)[: flat.size]
            # Integers are signless, so their bytes may agree where their values do not.
            equal = np.array_equal(held.astype(float), flat.astype(float), equal_nan=True)
            if equal or held.tobytes() == flat.tobytes():
                return position
    return None


def explain_mismatch(
    mismatch: Diagnostic, result: Result, position: int, wrong_places: Array, right_places: Array
) -> Diagnostic:
    """Add the chain of a wrong element to its mismatch, which moves to the likeliest line if one stands out.

    The places are sorted flat indices into the argument at `position`. Whatever goes wrong on the way, the mismatch
    is returned, since it is the verdict and the chain is only a help.
    """
    try:
        return _with_chain(mismatch, result, position, wrong_places, right_places)
    except Exception as problem:
        if os.environ.get("HERDSIM_DEBUG"):
            traceback.print_exception(problem)
        reason = (
            problem.diagnostic.message.split("\n")[0] if isinstance(problem, HerdsimError) else repr(problem)
        )
        return _adding(mismatch, f"it cannot be followed back, since a second run stops: {reason}")


def _adding(mismatch: Diagnostic, *lines: str) -> Diagnostic:
    return dataclasses.replace(mismatch, message="\n".join([mismatch.message, *lines]))


def _nearest_right(values: Array, right_places: Array, place: int) -> int | None:
    """The nearest that is unlikely to be right by chance, for its chain would have the same fault.

    That may be one among wrong ones, within the tolerance, or a zero, which a ReLU or a mask makes from anything.
    """
    run = np.cumsum(np.diff(right_places, prepend=-1) != 1)
    has_company, is_nonzero = np.bincount(run)[run] >= _TELLING_RUN, values[right_places] != 0
    for telling in (has_company & is_nonzero, is_nonzero, np.ones_like(is_nonzero)):
        if (places := right_places[telling]).size:
            return int(places[np.argmin(np.abs(places - place))])
    return None


def _with_chain(
    mismatch: Diagnostic, result: Result, position: int, wrong_places: Array, right_places: Array
) -> Diagnostic:
    program, values = result.program, values_of(result, position)
    buffer = program.buffers[program.arguments[position].buffer or 0]
    finite = np.isfinite(values[wrong_places])
    wrong = Element(buffer, int(wrong_places[np.argmin(finite)]))  # A NaN or an infinity is explained first.
    nearest = _nearest_right(values, right_places, wrong.position)
    with Inquiry(program, result._given, True) as inquiry:
        again = values_of(inquiry.run(seeks_nan=not finite.all()), position)[wrong.position]
        if again.tobytes() != values[wrong.position].tobytes():
            return _adding(mismatch, _unrepeated(wrong, again))
        chain = inquiry.chain(wrong)
        if not chain.links:
            return dataclasses.replace(mismatch, related=(*lines_of(chain, program), *mismatch.related))
        lines, suspects = [origin_of(wrong, chain)], inquiry.first_nonfinite(chain)
        if nearest is not None and chain.is_whole and not suspects:
            right = Element(buffer, nearest)
            twin = inquiry.chain(right)
            lines.append(origin_of(right, twin).replace(" comes", ", which is right, comes", 1))
            suspects += differences(wrong, chain, right, twin)
    suspects += straddles(chain)
    lines += [first.message for first in suspects[:1]]
    lines += [f"line {other.location.line}: {other.message}" for other in suspects[1:3]]
    compared = mismatch.related or (Related(mismatch.location, "the outputs are compared here"),)
    return dataclasses.replace(
        _adding(mismatch, *lines),
        location=suspects[0].location if suspects else mismatch.location,
        related=(*lines_of(chain, program), *compared),
        hint="check each line of its chain; --watch shows what a buffer holds",
    )


def _unrepeated(element: Element, value: Any) -> str:
    return (
        f"from a fresh load, {element} is {value}, so it depends on what an earlier dispatch left in a buffer, "
        "a fifo or a kernel"
    )
