"""Saves a Program as a JSON file, and loads one of any format."""

import hashlib
import json
from typing import Any

from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import StrPath, read_text, write_text
from herdsim.simulator.program.layout import configurations, tiles_of
from herdsim.simulator.program.migrations import MIGRATIONS
from herdsim.simulator.program.model import Program
from herdsim.simulator.program.schema import decode, encode

PROGRAM_FORMAT = 2
_KIND = "herdsim program"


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


def program_to_json(program: Program, **first: Any) -> str:
    """`first` are further keys, which stand at the start of the file and which `load_program` passes over."""
    encoded = encode(program)
    document = {
        "kind": _KIND,
        "format": PROGRAM_FORMAT,
        "native_code": any(record.code for record in program.kernels),
        "tiles": _tiles(program),
        "checksum": _checksum(encoded),
    }
    return json.dumps(first | document | {"program": encoded}) + "\n"


def save_program(program: Program, path: StrPath) -> None:
    write_text(path, program_to_json(program))


def load_program(path: StrPath, *, run_native_code: bool = False) -> Program:
    """Load what `Program.save` or `herdsim compile -o` wrote.

    Compiled C++ in the file runs with all your rights, so a run refuses it unless `run_native_code` is set.
    """
    place = Location(str(path))
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as problem:
        place = place._replace(line=getattr(problem, "lineno", 0))
        raise error("syntax", f"not valid JSON: {getattr(problem, 'msg', problem)}", place) from None
    return program_in(document, place, run_native_code=run_native_code)


def program_in(document: Any, place: Location, *, run_native_code: bool) -> Program:
    """The Program that a file's JSON holds."""
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        hint = "make one with `herdsim compile -o FILE`"
        raise error("input", "the file is not a saved program", place, hint=hint)
    version = document.get("format")
    if type(version) is not int or not 1 <= version <= PROGRAM_FORMAT:
        message = f"the program has format {version!r}, and this herdsim reads formats 1 to {PROGRAM_FORMAT}"
        raise error("input", message, place, hint="upgrade herdsim, or compile the program again")
    try:
        encoded = document["program"]
        if document["checksum"] != _checksum(encoded):
            raise ValueError("the checksum differs")
        for older in range(version, PROGRAM_FORMAT):
            encoded = MIGRATIONS[older](encoded)
        program = decode(encoded)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        program = None
    if not isinstance(program, Program):
        raise error("input", "the saved program is damaged, or was edited", place, hint="compile it again")
    program.kernels = tuple(
        record._replace(code=record.code and record.code._replace(trusted=run_native_code))
        for record in program.kernels
    )
    return program
