"""Checks a device, and explains a mistake: the field, its value, and the line of the file that sets it."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import get_origin

from pydantic import TypeAdapter, ValidationError

from herdsim.simulator.device.model import Device
from herdsim.simulator.device.tables import Table, table_in
from herdsim.simulator.diagnostics import Location
from herdsim.simulator.files import read_text

Keys = tuple[str, ...]

CHECKER = TypeAdapter(Device)

_KEY = r"""\s*(?:"[^"]*"|'[^']*'|[\w-]+)\s*"""
_STATEMENT = re.compile(rf"\s*(\[+)?({_KEY}(?:\.{_KEY})*)(?(1)\]|=)")


def _settings(file: str) -> Iterator[tuple[Keys, int]]:
    """Each table and field that a TOML file names, with its line."""
    table: Keys = ()
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if statement := _STATEMENT.match(line):
            keys = tuple(key.strip().strip("\"'") for key in re.findall(_KEY, statement[2]))
            table = keys if statement[1] else table
            yield (table if statement[1] else table + keys), number


def locate(files: Sequence[str], fields: Sequence[Keys]) -> Location | None:
    """Where one of the fields is set, or else the nearest table around it. Earlier files override later ones."""
    candidates = [
        (-min(len(keys), len(field)), rank, line, file)
        for rank, file in enumerate(files)
        for keys, line in _settings(file)
        for field in fields
        if keys[: len(field)] == field[: len(keys)]
    ]
    if not candidates:
        return Location(files[0]) if files else None
    *_, line, file = min(candidates)
    return Location(file, line)


def _known_fields(table: type[Table], path: Keys = ()) -> Iterator[Keys]:
    """Every field. The key of a table that takes any name, such as `kernels`, is `*`."""
    for name, type_ in table.field_types().items():
        yield *path, name
        if inner := table_in(type_):
            keys = (name, "*") if get_origin(type_) is dict else (name,)
            yield from _known_fields(inner, (*path, *keys))


def _what_was_meant(keys: Keys) -> str:
    known = [("extends",), *_known_fields(Device)]
    beside = [
        field[-1]
        for field in known
        if len(field) == len(keys) and all(a in (b, "*") for a, b in zip(field[:-1], keys, strict=False))
    ]
    if (keys[-1],) in known:
        return f"{keys[-1]} belongs above the first table"
    if tables := [f"[{'.'.join(field[:-1])}]" for field in known if field[-1] == keys[-1]]:
        return f"{keys[-1]} belongs under {' or '.join(tables)}"
    close = difflib.get_close_matches(keys[-1].lower(), beside, n=1)
    return f"did you mean {close[0]}?" if close else f"the fields here are {', '.join(beside)}"


def explain(invalid: ValidationError) -> tuple[str, str, list[Keys]]:
    """The message and the likely fix for the first mistake, and the fields that it is about."""
    problems = invalid.errors()
    first = next((problem for problem in problems if problem["type"] != "missing"), problems[0])
    keys = tuple(str(key) for key in first["loc"] if key != "[key]")
    field, hint, involved = ".".join(keys), "", [keys]
    reason = first["msg"].removeprefix("Value error, ")
    if first["type"] == "unexpected_keyword_argument":
        message, hint = f"a device has no field {field}", _what_was_meant(keys)
    elif first["type"] == "missing":
        message = f"the device lacks the field {field}"
        hint = 'start from a preset with `extends = "npu2"`, and give only what differs'
    elif first["type"] == "value_error":
        # A rule about several fields names them in its message.
        message = f"in {field}, {reason}" if field else reason
        involved = [(*keys, word) for word in re.findall(r"\w+", reason)]
    elif first["loc"][-1:] == ("[key]",):
        message = f"a device has no field {field}"
        hint = reason.replace("Input should be", "the fields here are")
    else:
        reason = {"dataclass_type": "It should be a table", "tuple_type": "It should be a list"}.get(
            first["type"], reason
        )
        message = f"{field} is {first['input']!r}: {reason[0].lower()}{reason[1:]}"
    return message, hint, involved
