"""The axes of a sweep, as the command line spells them."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from herdsim.simulator.diagnostics import error

MAX_POINTS = 100_000

_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})(?:([+x])(\d{1,18}))?")
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


class Axis(NamedTuple):
    """One thing that varies. `name` is a flag with its dashes, a dotted field, or "device"."""

    kind: Literal["flag", "switch", "field", "device"]
    name: str
    values: tuple[str, ...]

    @property
    def label(self) -> str:
        return self.name.lstrip("-")

    def words(self, value: str) -> list[str]:
        """What this value adds to the script's command line."""
        if self.kind == "switch":
            return [self.name] if value == "on" else []
        if self.kind != "flag" or not value:
            return []
        words = [_QUOTED.sub(lambda match: match[1] or match[2] or "", word) for word in _WORD.findall(value)]
        # On its own, a value with a dash would be taken for the next flag.
        if len(words) == 1 and words[0].startswith("-") and self.name.startswith("--"):
            return [f"{self.name}={words[0]}"]
        return [self.name, *words]


def flag_axis(spec: str) -> Axis:
    name, values = _name_and_values("--flag", spec, "tile-m=32,64")
    return Axis("flag", _dashed(name), values)


def switch_axis(name: str) -> Axis:
    if not re.fullmatch(r"-*[^-=\s][^=\s]*", name):
        hint = "a switch is tried off and on; use --flag for one that takes values"
        raise error("input", f"--switch takes the name of a flag, and got {name!r}", hint=hint)
    return Axis("switch", _dashed(name), ("off", "on"))


def field_axis(spec: str) -> Axis:
    return Axis("field", *_name_and_values("--field", spec, "dram.read_bytes_per_cycle=16,32"))


def field_value(text: str) -> Any:
    """A value as a device file would spell it, except that a word needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def points(axes: Sequence[Axis]) -> list[tuple[str, ...]]:
    """Every combination, as one value for each axis. The last axis changes fastest."""
    if not axes:
        hint = "give --flag NAME=A,B, --switch NAME, --field NAME=A,B or several --device"
        raise error("input", "there is nothing to sweep", hint=hint)
    names = [axis.name for axis in axes]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise error("input", f"{twice} is swept twice", hint="give all of its values in one list")
    if (count := math.prod(len(axis.values) for axis in axes)) > MAX_POINTS:
        raise error("input", f"the grid has {count:,} points, and the limit is {MAX_POINTS:,}")
    return list(itertools.product(*(axis.values for axis in axes)))


def _dashed(name: str) -> str:
    return name if name.startswith("-") else f"--{name}"


def _name_and_values(option: str, spec: str, example: str) -> tuple[str, tuple[str, ...]]:
    name, _, listed = spec.partition("=")
    if not re.fullmatch(r"-*[^-\s]\S*", name) or not listed.strip(", "):
        raise error(
            "input", f"{option} takes NAME=VALUES, and got {spec!r}", hint=f"write {option} {example}"
        )
    return name, tuple(dict.fromkeys(value for item in _items(listed) for value in _expanded(item.strip())))


def _items(listed: str) -> Iterator[str]:
    """Split at the commas that are outside quotes and brackets."""
    item, depth = "", 0
    for piece in _PIECE.findall(listed):
        depth += (piece in ("[", "(", "{")) - (piece in ("]", ")", "}"))
        if piece == "," and depth <= 0:
            yield item
            item = ""
        else:
            item += piece
    yield item


def _expanded(item: str) -> list[str]:
    """`1..4` counts, `16..64+16` steps and `16..256x2` multiplies. Anything else is one value."""
    match = _RANGE.fullmatch(item)
    if match is None:
        return [item]
    first, last, step, multiplies = int(match[1]), int(match[2]), int(match[4] or 1), match[3] == "x"
    if last < first or step < 1 + multiplies or (multiplies and first < 1):
        raise error(
            "input", f"the range {item} never reaches its end", hint="write 1..4, 16..64+16 or 16..256x2"
        )
    if multiplies:
        powers = (first * step**power for power in itertools.count())
        return [str(value) for value in itertools.takewhile(lambda value: value <= last, powers)]
    if (last - first) // step >= MAX_POINTS:
        raise error("input", f"the range {item} has more values than the limit of {MAX_POINTS:,}")
    return [str(value) for value in range(first, last + 1, step)]
