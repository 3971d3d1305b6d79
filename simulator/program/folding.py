"""Finds the blocks of a listing that are alike: the same text, but for the numbers in their names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from herdsim.simulator.program import model
from herdsim.simulator.program.model import Program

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


def wrapped(opening: str, names: Sequence[str], indent: str, width: int = 110) -> Iterator[str]:
    """A list of names, broken into lines between them."""
    line = indent + opening
    for number, name in enumerate(names, 1):
        if len(line) + len(name) > width and number > 1:
            yield line
            line = indent + " "
        line += f" {name}" + "," * (number < len(names))
    yield line
