"""Writes the fields of a device as TOML."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any


def _value(value: Any) -> str:
    """JSON and TOML spell strings, numbers, booleans and lists alike, but only JSON allows a bare DEL."""
    return re.sub(
        "[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False)
    )


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _lines(table: Mapping[str, Any], path: str) -> Iterator[str]:
    plain = {name: value for name, value in table.items() if not isinstance(value, dict | None)}
    if path and (plain or not table):
        yield f"\n[{path}]"
    yield from (f"{_key(name)} = {_value(value)}" for name, value in plain.items())
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _lines(value, f"{path}.{_key(name)}" if path else _key(name))


def format_toml(fields: Mapping[str, Any]) -> str:
    return "\n".join(_lines(fields, "")) + "\n"
