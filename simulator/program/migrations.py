"""Brings the JSON of a saved program from each older format to the next. No class of this release plays a part."""

from collections.abc import Callable, Iterator
from typing import Any

Record = dict[str, Any]


def _records(data: Any, herd: Record | None = None) -> Iterator[tuple[Record, Record | None]]:
    """Every record, parents first, with the herd that it is in."""
    if isinstance(data, list):
        for entry in data:
            yield from _records(entry, herd)
    elif isinstance(data, dict):
        yield data, herd
        inner = [value for key, value in data.items() if key != "value"]
        yield from _records(inner, data if data["is"].lower() == "herd" else herd)


def _from_format_1(program: Record) -> Record:
    """Format 1 named each record after a class, and held buffer N in the register bN."""
    for record, _ in _records(program):
        record["is"] = record["is"].lower()
    for number, buffer in enumerate(program["buffers"]):
        buffer["register"] = f"b{number}"
    return program


MIGRATIONS: dict[int, Callable[[Record], Record]] = {1: _from_format_1}
