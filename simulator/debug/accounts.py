"""Accounts for an element of an output, from a dispatch that was recorded."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.simulator.debug.history import Chain, History
from herdsim.simulator.debug.nonfinite import NonFinite
from herdsim.simulator.debug.wording import Element, differences, lines_of, origin_of
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, Related, error
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Program
from herdsim.simulator.program.queries import type_of
from herdsim.simulator.report.result import Result

_ELEMENT = re.compile(r"\s*(.+?)\s*\[\s*((?:\d+\s*,?\s*)*)\]\s*")


def find_element(program: Program, text: str) -> Element | None:
    """Read `C[3, 5]` or `arg2[101]`. None if the program has no such argument."""
    if (match := _ELEMENT.fullmatch(text)) is None:
        raise error(
            "input",
            f"{text!r} is not an element",
            hint="name an argument and an index, as in C[3, 5] or arg2[0]",
        )
    for position, argument in enumerate(program.arguments):
        if argument.buffer is not None and match[1] in (
            f"arg{position}",
            program.buffers[argument.buffer].name,
        ):
            buffer, index = program.buffers[argument.buffer], [int(n) for n in re.findall(r"\d+", match[2])]
            size = buffer.size_bytes // dtypes.itemsize(buffer.dtype)
            with contextlib.suppress(ValueError):
                shape = buffer.shape if len(index) != 1 else (size or index[0] + 1,)
                return Element(buffer, int(np.ravel_multi_index(index, shape)) if shape else 0)
            raise error(
                "input", f"{buffer.name} is {type_of(buffer)}, and has no element {index}", buffer.location
            )
    return None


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
        taps = [self._history, *[self._nonfinite] * seeks_nan]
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
        related = (*inquiry.first_nonfinite(chain), *lines_of(chain))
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

    The places are sorted flat indices into the argument at `position`. A NaN or an infinity is explained first.
    """
    program, arguments = result.program, result._given
    buffer = program.buffers[program.arguments[position].buffer or 0]
    finite = np.isfinite(values_of(result, position)[wrong_places])
    wrong, is_finite = Element(buffer, int(wrong_places[np.argmin(finite)])), bool(finite.all())
    nearest = right_places[np.argmin(np.abs(right_places - wrong.position))] if right_places.size else None
    right = None if nearest is None else Element(buffer, int(nearest))
    try:
        with Inquiry(program, arguments, True) as inquiry:
            inquiry.run(seeks_nan=not is_finite)
            chain = inquiry.chain(wrong)
            lines, suspects = [origin_of(wrong, chain)], inquiry.first_nonfinite(chain)
            if right is not None and not suspects and chain.links:
                twin = inquiry.chain(right)
                lines.append(origin_of(right, twin).replace(" comes", ", which is right, comes", 1))
                suspects += differences(wrong, chain, right, twin)
    except HerdsimError:  # A design that has run before may not run from a fresh load.
        return mismatch
    if not (chain.links or chain.near_misses):
        return mismatch
    if not chain.links:
        return dataclasses.replace(mismatch, related=(*lines_of(chain), *mismatch.related))
    location, hint = mismatch.location, "check each line of its chain; --watch shows what a buffer holds"
    if suspects:
        location = suspects[0].location
        lines += [suspects[0].message, *(f"line {s.location.line}: {s.message}" for s in suspects[1:3])]
    message = "\n".join([mismatch.message, *lines])
    related = (
        *lines_of(chain),
        *(mismatch.related or [Related(mismatch.location, "the outputs are compared here")]),
    )
    return dataclasses.replace(mismatch, message=message, location=location, related=related, hint=hint)
