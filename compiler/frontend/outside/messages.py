"""Turns what an outside tool prints into diagnostics at the user's lines."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from herdsim.compiler.frontend.outside.exchange import ORIGIN_FILE, origin_in, without_marks
from herdsim.compiler.frontend.outside.tool import SCRATCH, TOOL_VARIABLE, Answer, Tool
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Op, TextLocation
from herdsim.simulator.diagnostics import HerdsimError, Location, Related, error

_MESSAGE = re.compile(r"(?m)^(?:(.*?):(\d+)(?::(\d+))?: )?(error|warning|note|remark): (.*)$")
_UNKNOWN_TO_TOOL = re.compile(
    r"does not refer to a registered pass|custom op '.*' is unknown|no such option|not enabled in this build"
)
_LONGEST = 400


class Source(NamedTuple):
    """A file that the tool was given. `file` is the user's file that has the same lines, if there is one."""

    text: str
    what: str
    file: str = ""


class Message(NamedTuple):
    severity: str
    text: str
    location: Location | None


def read_messages(stderr: str, sources: Mapping[str, Source], origins: Sequence[Op]) -> list[Message]:
    messages = []
    for file, line, column, severity, text in _MESSAGE.findall(stderr):
        if text.startswith("see current operation"):
            continue
        text, location = without_marks(text).replace(f"{SCRATCH}/", "")[:_LONGEST], None
        source = sources.get(file.removeprefix(f"{SCRATCH}/"))
        if file == ORIGIN_FILE and 0 < int(line) <= len(origins):
            location = origins[int(line) - 1].location
        elif source is not None and source.file:
            location = TextLocation(source.file, int(line), int(column or 0))
        elif source is not None:
            quoted = "".join(source.text.split("\n")[int(line) - 1 : int(line)])
            origin = origin_in(quoted, origins)
            location = origin.location if origin else None
            text += f"\nline {line} of {source.what}: {without_marks(quoted).strip()[:_LONGEST]}"
        elif int(line or 0) and file != "<unknown>":
            location = TextLocation(file, int(line), int(column or 0))
        messages.append(Message(severity, text, location))
    return messages


def failure(tool: Tool, answer: Answer, messages: Sequence[Message]) -> HerdsimError:
    """The tool's first error. One that only says that the tool lacks something is no fault of the program."""
    here = user_location()
    errors = [message for message in messages if message.severity == "error"]
    if not errors:
        ending = (
            f"crashed with signal {-answer.status}"
            if answer.status < 0
            else f"ended with status {answer.status}"
        )
        said = next((line for line in answer.stderr.splitlines() if line.strip()), "it printed nothing")
        return error("toolchain", f"{tool.name} {ending}\n{said[:_LONGEST]}", here)
    first = errors[0]
    others = [
        Related(m.location or here, m.text) for m in messages[messages.index(first) + 1 :] if m.location
    ][:4]
    related = others + [Related(here, f"{tool.name} is run from here")] * (first.location not in (None, here))
    code, hint = "toolchain", ""
    if _UNKNOWN_TO_TOOL.search(first.text):
        code = "unsupported"
        hint = f"check the spelling, or name in {TOOL_VARIABLE} a build that has it; this one is {tool.path}"
    elif first.text.startswith("expected "):
        hint = f"MLIR's syntax changes; if this was written for another version, name its tool in {TOOL_VARIABLE}"
    return error(code, f"{tool.name}: {first.text}", first.location or here, related=related, hint=hint)
