"""Finds the blocks of a listing that are alike: the same text, but for the numbers in their names."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from herdsim.simulator.program import model
from herdsim.simulator.program.model import Program

_LONGEST_PERIOD = 32
_FEWEST_FOLDED = 2
_WORD = re.compile(r"\b[A-Za-z_]\w*")


class Block(NamedTuple):
    """`likeness` is `lines` without what tells instances apart: tiles, ids and the indices of streams."""

    name: str
    lines: list[str]
    likeness: str


def without_numbers(name: str) -> str:
    return re.sub(r"\d+", "", name)


class Folder:
    """Two blocks are alike if numbered names can be swapped one for one. Sizes, constants and lines have to agree."""

    def __init__(self, program: Program) -> None:
        names = [buffer.name for buffer in program.buffers] + [lock.name for lock in program.locks]
        for instruction in model.walk(program.body):
            names += model.definitions(instruction)
            names += [instruction.channel] if isinstance(instruction, model.Transfer) else []
        self._numbered = {word for word in _WORD.findall(" ".join(names)) if word != without_numbers(word)}

    def _key(self, block: Block) -> str:
        order: dict[str, int] = {}

        def renamed(match: re.Match[str]) -> str:
            word = match[0]
            return (
                f"{without_numbers(word)}#{order.setdefault(word, len(order))}"
                if word in self._numbered
                else word
            )

        # Core code has names of its own, and its types look like the controller's registers.
        lines = block.likeness.split("\n")
        return "\n".join(
            line if line.lstrip().startswith("|") else _WORD.sub(renamed, line) for line in lines
        )

    def groups(self, blocks: Iterable[Block]) -> list[list[Block]]:
        alike: dict[str, list[Block]] = {}
        for block in blocks:
            alike.setdefault(self._key(block), []).append(block)
        return list(alike.values())


def unrolled(program: Program, body: Sequence[model.Instruction]) -> Iterator[tuple[range, int]]:
    """Cut a body into stretches, each with how often it comes again at once, as a loop in Python leaves it."""
    kinds: dict[Hashable, int] = {}
    keys = [kinds.setdefault(_likeness(program, entry), len(kinds)) for entry in body]
    start = 0
    while start < len(keys):
        best, again = 1, 0
        for period in range(1, min(_LONGEST_PERIOD, (len(keys) - start) // 2) + 1):
            end = start + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            times = (end - start) // period - 1
            if times * period > max(again * best, _FEWEST_FOLDED - 1):
                best, again = period, times
        yield range(start, start + best), again
        start += best * (again + 1)


def _likeness(program: Program, entry: model.Instruction) -> Hashable:
    """All of an instruction but the numbers in its names, its ids and its offsets."""
    match entry:
        case model.Transfer():
            view = entry.view
            names = [entry.channel, *(program.buffers[number].name for number in view.buffers)]
            shape = view.sizes, view.strides, len(entry.after)
            return entry.location, entry.put, entry.ahead, without_numbers(" ".join(names)), shape
        case model.Alloc() | model.Free():
            name = next((one.name for one in program.buffers if one.register == entry.register), "")
            return type(entry).__name__, getattr(entry, "location", None), without_numbers(name)
        case model.Loop() if not isinstance(entry, model.Ring):
            inner = tuple(_likeness(program, one) for one in entry.body)
            return entry.location, entry.lower, entry.upper, entry.step, inner
        case model.Join():
            return entry.blocking, len(entry.after)
    return id(entry)


def wrapped(opening: str, names: Sequence[str], indent: str, width: int = 110) -> Iterator[str]:
    """A list of names, broken into lines between them."""
    line = indent + opening
    for number, name in enumerate(names, 1):
        if len(line) + len(name) > width and number > 1:
            yield line
            line = indent + " "
        line += f" {name}" + "," * (number < len(names))
    yield line
