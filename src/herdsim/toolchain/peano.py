"""Peano's compiler, linker and archiver, as far as a kernel's build uses them. They make code for the host."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from herdsim import __version__
from herdsim.simulator.diagnostics import Location, error
from herdsim.simulator.files import read_text, write_text
from herdsim.simulator.kernels.cxx import build, flags
from herdsim.simulator.kernels.cxx.objects import Unit, object_text, read_units
from herdsim.simulator.kernels.registry import CXX_SUFFIXES


def compile_sources(words: list[str]) -> int:
    """`clang++ -c`. With -S the output is an object all the same, which serves `link_with` under any name."""
    line = flags.parse([word for word in words if word != "-"])
    options = line.others
    if "--version" in options or words == ["-v"]:
        print(
            f"clang version 20.0.0 (herdsim {__version__}, in place of Peano: it builds kernels for the host)"
        )
        return 0
    if options.keys().isdisjoint(("-c", "-S", "-fsyntax-only")) or "-E" in options:
        raise error("unsupported", "herdsim's clang++ only compiles kernels to objects", hint="give -c")
    sources = line.files + ([build.source_of_text(sys.stdin.read(), "stdin.cc")] if "-" in words else [])
    if not sources or (len(sources) > 1 and "-o" in options):
        raise error("input", f"clang++ needs one source for its output, and got {len(sources)}")
    default = "aie2" if os.environ.get("AIR_TARGET_DEVICE") == "npu1" else "aie2p"
    for source in sources:
        unit = build.compile_unit(source, line, line.architecture or default)
        output = options.get("-o") or f"{Path(source).stem}.o"
        if os.path.realpath(output) in unit.inputs:
            raise error("input", "the output would overwrite an input", Location(output))
        if "-fsyntax-only" not in options:
            _write(output, [unit])
        if "-MD" in options or "-MMD" in options:
            rule = _make_rule(options.get("-MT") or _for_make(options.get("-MQ") or output), unit)
            write_text(options.get("-MF") or Path(output).with_suffix(".d"), rule)
    return 0


def _make_rule(target: str, unit: Unit) -> str:
    """Each input also gets an empty rule, as with -MP: herdsim's own headers go when it is moved or upgraded."""
    needed = [_for_make(path) for path in unit.inputs]
    return f"{target}: {' '.join(needed)}\n" + "".join(f"{path}:\n" for path in needed)


def _for_make(path: str) -> str:
    return re.sub("([ #])", r"\\\1", path).replace("$", "$$")


def compile_as_chess(words: list[str]) -> int:
    """`xchesscc_wrapper ARCHITECTURE ...`. Its other words that are no options steer only Chess."""
    line = flags.parse(words[1:])
    others = {word for word in line.files if not word.endswith(CXX_SUFFIXES)}
    return compile_sources(
        [f"--target={''.join(words[:1]).lower()}", *(w for w in words[1:] if w not in others)]
    )


def join_objects(words: list[str]) -> int:
    """`ld.lld -r`."""
    line = flags.parse(words)
    if line.others.keys().isdisjoint(("-r", "--relocatable")):
        raise error("unsupported", "herdsim's ld.lld only joins objects", hint="give -r")
    _write(line.others.get("-o", "a.out"), _units(line.files))
    return 0


def archive(words: list[str]) -> int:
    """`llvm-ar rcs ARCHIVE OBJECT...`. An object replaces those of the same source that the archive has."""
    if len(words) < 2 or not re.fullmatch("-?[csuvD]*[rq][csuvD]*", words[0]):
        raise error("unsupported", "herdsim's llvm-ar only adds objects to an archive", hint="give rcs")
    added = _units(words[2:])
    earlier = read_units(Path(words[1])) if os.path.exists(words[1]) else []
    names = {name for unit in added for name in unit.symbols}
    _write(words[1], [*added, *(unit for unit in earlier if names.isdisjoint(unit.symbols))])
    return 0


def rename_symbols(words: list[str]) -> int:
    """`llvm-objcopy`, with --prefix-symbols, --redefine-sym and --redefine-syms."""
    prefix, names, files, remaining = "", {}, [], iter(words)
    for word in remaining:
        option, _, value = word.partition("=")
        if not word.startswith("-"):
            files.append(word)
        elif option == "--prefix-symbols":
            prefix = value or next(remaining, "")
        elif option == "--redefine-sym":
            old, _, names[old] = (value or next(remaining, "")).partition("=")
        elif option == "--redefine-syms":
            names |= dict(
                re.findall(r"^\s*([^\s#]+)\s+([^\s#]+)", read_text(value or next(remaining, "")), re.M)
            )
        else:
            raise error("unsupported", f"the option {option} of llvm-objcopy is not modelled")
    if len(files) not in (1, 2):
        raise error("input", "llvm-objcopy needs an object, and perhaps an output")
    _write(files[-1], [unit.renamed(prefix, names) for unit in _units(files[:1])])
    return 0


def _units(paths: Iterable[str]) -> list[Unit]:
    units = []
    for path in paths:
        if not (found := read_units(Path(path))):
            hint = "delete it, and build it again under `herdsim exec`"
            raise error("input", "the object file was not built by herdsim", Location(path), hint=hint)
        units += found
    return units


def _write(path: str, units: Iterable[Unit]) -> None:
    write_text(path, object_text(units))
