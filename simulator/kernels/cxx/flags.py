"""Reads Peano's command line, and keeps what has a meaning on the host."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from herdsim.simulator.diagnostics import error
from herdsim.simulator.kernels.cxx.paths import INCLUDE, LIBRARY

_FOLDERS = ("-isystem", "-iquote", "-idirafter", "-I")
_KEPT = (*_FOLDERS, "-include", "-D", "-U")
_WITH_VALUE = (
    *_KEPT,
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-x",
    "-mllvm",
    "-Xclang",
    "-target",
    "--target",
    "--sysroot",
)
_ARCHITECTURES = {"aie2": 20, "aie2p": 21}

# Clang for the host does not know Peano's hints in `#pragma clang loop`, so each becomes one that does no harm.
_LOOP_HINTS = (
    "-Dmin_iteration_count(...)=distribute(disable)",
    "-Dmax_iteration_count(...)=vectorize_predicate(disable)",
)
# With these after the others, the hints reach the IR. The least count of trips goes in disguise, and may be 0.
KEEP_HINTS = (
    "-DHERDSIM_LOOP_HINTS",
    "-Umin_iteration_count",
    "-Dmin_iteration_count(...)=interleave_count((__VA_ARGS__)+1)",
)


class CommandLine(NamedTuple):
    """`kept` are the options that reach the preprocessor. `others` has the last value of every other option."""

    files: list[str]
    kept: list[tuple[str, str]]
    others: dict[str, str]

    @property
    def architecture(self) -> str:
        """What `--target` names, or nothing."""
        return re.split("[-_]", self.others.get("--target") or self.others.get("-target", ""))[0]


def parse(words: Sequence[str]) -> CommandLine:
    line, remaining = CommandLine([], [], {}), iter(words)
    for word in remaining:
        if not word.startswith("-"):
            line.files.append(word)
            continue
        option = next((option for option in _WITH_VALUE if word.startswith(option)), None)
        if option is None:
            option, _, value = word.partition("=")
        elif not (value := word.removeprefix(option).removeprefix("=") or next(remaining, "")):
            raise error("input", f"the compiler's option {option} needs a value")
        if option in _KEPT:
            line.kept.append((option, value))
        else:
            line.others[option] = value
    return line


def host_flags(line: CommandLine, architecture: str) -> list[str]:
    """The user's own headers come before herdsim's, except for those of the AIE API itself."""
    if architecture not in _ARCHITECTURES:
        hint = "build for aie2 (npu1) or aie2p (npu2), or write a stand-in"
        raise error("unsupported", f"C++ kernels for {architecture} are not modelled", hint=hint)
    standard = line.others.get("-std", "")
    flags = [f"-std={standard if re.fullmatch(r'(c|gnu)[+][+]2.', standard) else 'c++20'}", *_LOOP_HINTS]
    flags += [
        f"-D__AIE_ARCH__={_ARCHITECTURES[architecture]}",
        "-include",
        str(INCLUDE / "herdsim" / "prelude.h"),
    ]
    last = []
    for option, value in line.kept:
        if option in _FOLDERS or (option == "-include" and os.path.isfile(value)):
            value = os.path.realpath(value)
        if option in _FOLDERS and os.path.isfile(os.path.join(value, "aie_api", "aie.hpp")):
            last += ["-isystem", value]
        else:
            flags += [option, value]
    own = [word for folder in (INCLUDE, INCLUDE / "aie_api") for word in ("-isystem", str(folder))]
    return [*flags, *own, *last, "-isystem", str(LIBRARY)]
