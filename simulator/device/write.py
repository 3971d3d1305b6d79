"""Writes the fields of a device as TOML."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)


def _lines(table: Mapping[str, Any], path: str) -> Iterator[str]:
    plain = {name: value for name, value in table.items() if not isinstance(value, dict)}
    if plain and path:
        yield f"\n[{path}]"
    # JSON and TOML spell strings, numbers, booleans and lists of them alike.
    yield from (f"{_key(name)} = {json.dumps(value, ensure_ascii=False)}" for name, value in plain.items())
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _lines(value, f"{path}.{_key(name)}" if path else _key(name))


def format_toml(fields: Mapping[str, Any]) -> str:
    return "\n".join(_lines(fields, "")) + "\n"
