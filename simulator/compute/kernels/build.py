"""What the files beside a program say about an object file, where the operands leave it open.

C++ kernels take sizes from `-D` flags, and one object file's name is built from different sources.
"""

from __future__ import annotations

import argparse
import inspect
import re
from pathlib import Path

from herdsim.simulator.compute.kernels.call import Call
from herdsim.simulator.compute.kernels.library.plan import Unfit

_LARGEST_SOURCE_BYTES = 1 << 20
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


def defining_sources(call: Call) -> list[str]:
    """The C++ files beside the program that define the function, without their comments."""
    definition = re.compile(rf"\bvoid\s+{re.escape(call.name)}\s*\([^()]*\)\s*\{{")
    paths = sorted(path for pattern in ("*.cc", "*.cpp") for path in _folder(call).glob(pattern))
    texts = (_COMMENT.sub("", _read(path)) for path in paths)
    return [text for text in texts if definition.search(text)]


def macro(call: Call, name: str) -> int:
    """The value that the Makefile beside the program would give a macro, for this run.

    That is a literal, or a variable. A variable that the Makefile also passes to a script as an option has
    the value that the running script got for that option.
    """

    def unknown(why: str) -> Unfit:
        return Unfit(f"its C++ takes {name} from a -D flag, which the operands do not show, and {why}")

    path = _folder(call) / "Makefile"
    lines = [line.partition("#")[0] for line in _read(path).replace("\\\n", " ").splitlines()]
    builds = re.compile(rf"(?<![\w.]){re.escape(call.object_file)}\b")
    flag = re.compile(rf"-D\s*{name}=([^\s;]+)")
    given = {text for line in lines if builds.search(line) for text in flag.findall(line)}
    if len(given) != 1:
        raise unknown(f"no Makefile beside the program builds {call.object_file} with one -D{name}=N")
    text = given.pop()
    if variable := re.fullmatch(r"\$[({](\w+)[)}]", text):
        passed = re.compile(rf"(?<!\S)--?([a-zA-Z][\w-]*)[\s=]+{re.escape(text)}")
        options = [option for line in lines for option in passed.findall(line) if option != f"D{name}"]
        assigned = re.compile(rf"\s*{variable[1]}\s*[?:]?=\s*(.*?)\s*")
        if options:
            values = _script_options(path.parent, options)
        else:
            values = {found[1] for line in lines if (found := assigned.fullmatch(line))}
        text = values.pop() if len(values) == 1 else text
    if not text.isdecimal() or int(text) == 0:
        raise unknown(f"{path} sets it to {text}, whose value in this run is not known")
    return int(text)


def _script_options(folder: Path, options: list[str]) -> set[str]:
    """The values of some options, as parsed by a script of this folder that is now running."""
    values = set()
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if Path(frame.f_code.co_filename).absolute().parent.resolve() != folder.resolve():
            continue
        for local in list(frame.f_locals.values()):
            if isinstance(local, argparse.Namespace):
                parsed = (getattr(local, option.replace("-", "_"), None) for option in options)
                values |= {str(value) for value in parsed if value is not None}
    return values


def _folder(call: Call) -> Path:
    return Path(call.location.file).parent


def _read(path: Path) -> str:
    """A file that cannot be read says nothing, and the caller then refuses to guess."""
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_SOURCE_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return ""
