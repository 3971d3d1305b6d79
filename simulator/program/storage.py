"""Saves a Program as JSON, and loads it again. A record is an object whose `is` names its class."""

import dataclasses
import hashlib
import json
from typing import Any

from herdsim.simulator.device.load import device_from_fields
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, Location, error
from herdsim.simulator.files import StrPath, read_text, write_text
from herdsim.simulator.program import descriptors, model
from herdsim.simulator.program.code import Code, code_from_json, code_to_json
from herdsim.simulator.program.layout import configurations, tiles_of
from herdsim.simulator.program.model import Program

PROGRAM_FORMAT = 1
_KIND = "herdsim program"

_RECORDS: dict[str, type] = {
    name: value
    for module in (model, descriptors)
    for name, value in vars(module).items()
    if isinstance(value, type) and value.__module__ == module.__name__ and not issubclass(value, Exception)
} | {"Location": Location}
_OWN_FORMATS: dict[type, tuple[Any, Any]] = {
    Code: (code_to_json, code_from_json),
    Device: (lambda device: device.model_dump(mode="json"), device_from_fields),
    Diagnostic: (Diagnostic.to_json, Diagnostic.from_json),
}


def _encode(value: Any) -> Any:
    kind: Any = Location if isinstance(value, Location) else type(value)
    if kind in _OWN_FORMATS:
        return {"is": kind.__name__, "value": _OWN_FORMATS[kind][0](value)}
    if kind.__name__ in _RECORDS:
        names = (
            kind._fields if isinstance(value, tuple) else [field.name for field in dataclasses.fields(value)]
        )
        return {"is": kind.__name__} | {name: _encode(getattr(value, name)) for name in names}
    if isinstance(value, float):
        return {"is": "float", "value": value.hex()}
    return list(map(_encode, value)) if isinstance(value, tuple | list) else value


def _decode(data: Any) -> Any:
    if not isinstance(data, dict):
        return tuple(map(_decode, data)) if isinstance(data, list) else data
    readers = {kind.__name__: formats[1] for kind, formats in _OWN_FORMATS.items()} | {"float": float.fromhex}
    if data["is"] in readers:
        return readers[data["is"]](data["value"])
    return _RECORDS[data["is"]](**{name: _decode(value) for name, value in data.items() if name != "is"})


def _checksum(encoded: Any) -> str:
    return hashlib.sha256(json.dumps(encoded, sort_keys=True).encode()).hexdigest()


def _tiles(program: Program) -> list[dict[str, Any]]:
    """The program tile by tile, for readers of the file. Loading does not need it."""
    return [
        {
            "configuration": number,
            "tile": tile,
            "kind": program.device.kind_of(tile),
            "reserved_bytes": held.reserved_bytes(program.stack_bytes),
            "buffers": [
                {
                    "name": buffer.name,
                    "address": home.address,
                    "size_bytes": home.size_bytes,
                    "copies": buffer.copies,
                }
                for buffer, home in held.buffers
            ],
            "channels": [
                {
                    "channel": str(port),
                    "line": transfer.location.line,
                    "descriptors": str(transfer.descriptors or ""),
                }
                for port, users in sorted(held.channels.items())
                for transfer, _ in users
            ],
            "herds": [herd.name for herd in held.herds],
        }
        for number, configuration in enumerate(configurations(program))
        for tile, held in tiles_of(program, configuration).items()
    ]


def program_to_json(program: Program) -> str:
    encoded = _encode(program)
    document = {
        "kind": _KIND,
        "format": PROGRAM_FORMAT,
        "tiles": _tiles(program),
        "checksum": _checksum(encoded),
    }
    return json.dumps(document | {"program": encoded}) + "\n"


def save_program(program: Program, path: StrPath) -> None:
    write_text(path, program_to_json(program))


def load_program(path: StrPath) -> Program:
    """Load what `Program.save` or `herdsim compile -o` wrote."""
    place = Location(str(path))
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as problem:
        place = place._replace(line=getattr(problem, "lineno", 0))
        raise error("syntax", f"not valid JSON: {getattr(problem, 'msg', problem)}", place) from None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise error(
            "input", "the file is not a saved program", place, hint="make one with `herdsim compile -o FILE`"
        )
    if document.get("format") != PROGRAM_FORMAT:
        message = f"the program has format {document.get('format')!r}, and this herdsim reads format {PROGRAM_FORMAT}"
        raise error("input", message, place, hint="upgrade herdsim, or compile the program again")
    try:
        program = (
            _decode(document["program"]) if document["checksum"] == _checksum(document["program"]) else None
        )
    except (LookupError, TypeError, ValueError, RecursionError):
        program = None
    if not isinstance(program, Program):
        raise error("input", "the saved program is damaged, or was edited", place, hint="compile it again")
    return program
