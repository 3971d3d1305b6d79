"""Warns of code that is too large for a core's program memory."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.compute import arithmetic
from herdsim.simulator.compute.fault import Fault
from herdsim.simulator.compute.routine import Routine
from herdsim.simulator.device.core import CoreCosts
from herdsim.simulator.diagnostics import Diagnostic, Location, Related
from herdsim.simulator.program.code import Block, Code, CoreInstruction
from herdsim.simulator.program.expr import substitute
from herdsim.simulator.program.model import Compute, Herd, If, Instruction, Operand, bodies
from herdsim.simulator.program.opcodes import ELEMENTWISE

_MOST_NAMED = 3
# The estimate can be a quarter too high, for scalar code, and a design that works must not be called broken.
_MARGIN = 4 / 3


class _Part(NamedTuple):
    size_bytes: float
    name: str
    location: Location


def overflow(core: CoreCosts, herd: Herd, routines: Mapping[Compute, Routine]) -> Iterator[Diagnostic]:
    """Each core is compiled by itself, without the branches that its ids rule out."""
    if _total(_parts(herd, {}, routines)) <= _MARGIN * core.program_bytes:
        return
    places = itertools.product(*map(range, herd.shape))
    cores = [_parts(herd, dict(zip(herd.ids, place, strict=True)), routines) for place in places]
    if too_large := [parts for parts in cores if _total(parts) > _MARGIN * core.program_bytes]:
        parts = max(too_large, key=_total)
        total, whose = _total(parts), "each" if len(too_large) == len(cores) else len(too_large)
        largest = sorted((part for part in parts if part.size_bytes > total / 10), reverse=True)
        yield Diagnostic(
            "warning",
            "hardware",
            f"the code of {whose} of these cores is estimated at {total / 1024:,.0f} KiB, "
            f"and program memory holds {core.program_bytes / 1024:g} KiB",
            herd.location,
            related=tuple(
                Related(at, f"{name} takes about {size / 1024:,.0f} KiB")
                for size, name, at in largest[:_MOST_NAMED]
            ),
            hint="unroll less: a Python `for` writes its body out for each trip, and a loop of the kernel does not",
        )


def _total(parts: Sequence[_Part]) -> float:
    return sum(part.size_bytes for part in parts)


def _parts(herd: Herd, ids: Mapping[str, int], routines: Mapping[Compute, Routine]) -> list[_Part]:
    """An external function is there once, however often it is called."""
    parts, functions = [], dict[str, _Part]()
    for site in _sites(herd.body, ids):
        code, routine = site.code, routines[site]
        known = {
            register: _number(code, register, value)
            for register, entry in zip(code.block.args, site.inputs, strict=True)
            if ids and not isinstance(entry, Operand) and isinstance(value := substitute(entry, ids), int)
        }
        blocks = list(_blocks(code, code.block, None, known))
        parts.append(_Part(sum(itertools.starmap(routine.block_bytes, blocks)), "this code", site.location))
        for call in (step for block, _ in blocks for step in block.body if step.opcode == "call"):
            name = f"@{call.attributes[0]}"
            functions[name] = _Part(routine.function_bytes(call), name, call.location)
    return [*parts, *functions.values()]


def _sites(body: Sequence[Instruction], ids: Mapping[str, int]) -> Iterator[Compute]:
    for entry in body:
        inner = bodies(entry)
        if isinstance(entry, Compute):
            yield entry
        elif isinstance(entry, If) and isinstance(holds := substitute(entry.condition, ids), int):
            inner = (entry.body if holds else entry.otherwise,)
        for one in inner:
            yield from _sites(one, ids)


def _blocks(
    code: Code, block: Block, owner: CoreInstruction | None, known: dict[int, Any]
) -> Iterator[tuple[Block, CoreInstruction | None]]:
    """A block and those inside it that the `known` scalars leave, each with its loop or branch."""
    yield block, owner
    for step in block.body:
        inner = step.blocks
        if step.opcode == "switch" and step.operands[0] in known:
            cases = dict(zip(step.attributes, inner[1:], strict=True))
            inner = (cases.get(int(known[step.operands[0]][0]), inner[0]),)
        elif known and len(step.results) == 1 and code.types[step.results[0]].kind == "scalar":
            _fold(code, step, known)
        for one in inner:
            yield from _blocks(code, one, step, known)


def _number(code: Code, register: int, value: Any) -> Any:
    return arithmetic.literal((value,), code.types[register].dtype, (1,))


def _fold(code: Code, step: CoreInstruction, known: dict[int, Any]) -> None:
    (result,) = step.results
    if step.opcode == "const":
        known[result] = _number(code, result, step.attributes[0])
    elif step.opcode in ELEMENTWISE and all(operand in known for operand in step.operands):
        dtypes = code.types[step.operands[-1]].dtype, code.types[result].dtype
        with contextlib.suppress(Fault), np.errstate(all="ignore"):
            known[result] = arithmetic.elementwise(step.opcode, *dtypes)(*map(known.get, step.operands))
