"""Compiles a kernel's source to a unit, and links units to the code that a Program carries."""

from __future__ import annotations

import ctypes
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.kernels.cxx import cache, listing
from herdsim.simulator.kernels.cxx.compilers import find_compiler, machines
from herdsim.simulator.kernels.cxx.flags import CommandLine, host_flags
from herdsim.simulator.kernels.cxx.objects import INTERFACE, Unit, pack, plain_name, unpack
from herdsim.simulator.kernels.cxx.paths import HERE, INCLUDE, cache_dir, digest, is_from_library, scratch_dir
from herdsim.simulator.program.kernels import NativeCode, NativeFunction

# What a kernel may call besides the worker: printf, sqrtf, and the compiler's own helpers.
SYSTEM_LIBRARIES = ("libm.so.6", "libgcc_s.so.1")
# The worker has its own version of each, which checks the bytes or reports the failure.
_WRAPPED = ("memcpy", "memmove", "memset", "__assert_fail", "__cxa_atexit", "exit")
# The real AIE API includes these, and some kernels rely on that. They would double the time of every other build.
_LEAKED_HEADERS = ("-include", "algorithm", "-include", "array", "-include", "iterator")
_FROM_WORKER = ("__asan_", "__wrap_", "herdsim_")
_CYCLES = HERE.parent / "cycles"


def source_of_text(text: str, name: str) -> str:
    """A file with this text, which lasts, so that a message can quote its lines."""
    path = cache_dir() / "sources" / digest(text) / name
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_dir() as scratch:
            (scratch / "source").write_text(text, encoding="utf-8")
            (scratch / "source").replace(path)
    return str(path)


def compile_unit(source: str, line: CommandLine, architecture: str) -> Unit:
    """Build one source, unless the cache has it with the same compiler, flags and headers."""
    folder, name = os.path.split(source)
    source, compiler = os.path.join(os.path.realpath(folder), name), find_compiler()
    if not (content := cache.file_digest(source)):
        raise error("input", "cannot read the kernel's source", Location(source))
    flags = [*host_flags(line, architecture), *listing.DEBUG_FLAGS, "-x", "c++", source]
    recipe = _digests(HERE / "compilers.py", HERE / "listing.py", _CYCLES / "stubs.py", _CYCLES / "llvm.py")
    key = digest(compiler.identity, *recipe, content, *flags)
    known = cache.fetch(key)
    if known and all(cache.file_digest(path) == value for path, value in known["inputs"].items()):
        return Unit(**known)
    from herdsim.simulator.kernels.cxx import elf
    from herdsim.simulator.kernels.cxx.messages import build_error

    with scratch_dir() as scratch:
        started, output, rule = time.time(), scratch / "unit.o", scratch / "unit.d"
        words = [*flags, "-MD", "-MF", str(rule)]
        done, text = listing.compile_with_listing(compiler, words, output)
        if done.returncode and re.search("namespace 'std'|'std::|of 'std'", done.stderr):
            done, text = listing.compile_with_listing(compiler, [*_LEAKED_HEADERS, *words], output)
        if done.returncode:
            raise build_error(done.stderr, source)
        code, files = output.read_bytes(), _prerequisites(rule.read_text(errors="surrogateescape"))
    inputs = {path: cache.file_digest(path) for path in files}
    # C is built as C++, which the headers need, but a call knows its functions by their plain names.
    is_c = source.endswith(".c")
    symbols = {plain_name(symbol) if is_c else symbol: symbol for symbol in elf.defined_functions(code)}
    unit = Unit(source, architecture, machines()[0], INTERFACE, symbols, inputs, pack(code))
    unit = unit._replace(listing=pack(text.encode()) if text else "")
    # A file that was saved during the build may not be the one that was built.
    if not any(started < os.path.getmtime(path) < time.time() for path in files if inputs[path]):
        cache.store(key, unit._asdict())
    return unit


def _digests(*paths: Path) -> list[str]:
    return [cache.file_digest(str(path)) for path in paths]


def _prerequisites(rule: str) -> list[str]:
    """The files of a make rule, less the compiler's own headers."""
    words = re.findall(r'"([^"]*)"|((?:\\[ #]|[^\s"])+)', rule.replace("\\\n", " ").partition(": ")[2])
    paths = (quoted or re.sub(r"\\([ #])", r"\1", plain).replace("$$", "$") for quoted, plain in words)
    return [
        os.path.abspath(path)
        for path in paths
        if "/ziglang/lib/" not in path and not path.startswith(("/usr/include/", "/usr/lib/gcc/"))
    ]


def link(units: Sequence[Unit], symbols: Mapping[str, str], place: Location) -> NativeCode:
    """A library with just the functions that `symbols` gives for the names of some calls."""
    compiler = find_compiler()
    recipe = _digests(HERE / "build.py", HERE / "elf.py", *sorted(_CYCLES.glob("*.py")))
    parts = (part for unit in units for part in (unit.code, unit.listing))
    key = digest(compiler.identity, *recipe, repr(sorted(symbols.items())), *parts)
    if (known := cache.fetch(key)) is None:
        from herdsim.simulator.kernels.cxx import elf

        with scratch_dir() as scratch:
            objects = [scratch / f"{number}.o" for number in range(len(units))]
            for path, unit in zip(objects, units, strict=True):
                path.write_bytes(unpack(unit.code))
            exported = "".join(f'"{symbol}"; ' for symbol in symbols.values())
            (scratch / "exports").write_text(f"{{ global: {exported} local: *; }};")
            options = ["--gc-sections", "--allow-multiple-definition", f"--version-script={scratch}/exports"]
            options += ["--defsym=__dso_handle=0", *(f"--wrap={name}" for name in _WRAPPED)]
            done = compiler.link([*map(str, objects), "-o", f"{scratch}/kernel.so"], options)
            if done.returncode:
                raise error("unsupported", f"the kernel cannot be linked\n{done.stderr.strip()}", place)
            library = (scratch / "kernel.so").read_bytes()
        if missing := [name for name in elf.undefined_symbols(library) if not _is_supplied(name)]:
            raise _undefined(missing, units)
        functions, outlines = [], listing.outlines(units, symbols.values())
        for name, symbol in symbols.items():
            file, parameters, result = elf.signature(library, symbol)
            by = "library" if is_from_library(file) else "compiled"
            functions.append((name, symbol, by, parameters, result, outlines.get(symbol, "")))
        cache.store(key, known := {"library": pack(library), "functions": functions})
    found = tuple(
        NativeFunction(name, symbol, by, None if parameters is None else tuple(parameters), *rest)
        for name, symbol, by, parameters, *rest in known["functions"]
    )
    return NativeCode(known["library"], max(unit.machine for unit in units), INTERFACE, found)


def _is_supplied(symbol: str) -> bool:
    return symbol.startswith(_FROM_WORKER) or any(
        hasattr(ctypes.CDLL(name), symbol) for name in SYSTEM_LIBRARIES
    )


def _undefined(symbols: list[str], units: Sequence[Unit]) -> HerdsimError:
    name, place = plain_name(symbols[0]), Location(units[0].source)
    for unit in reversed(units):
        lines = (
            Path(unit.source).read_text(errors="replace").split("\n") if os.path.isfile(unit.source) else []
        )
        uses = [number for number, line in enumerate(lines, 1) if re.search(rf"\b{re.escape(name)}\b", line)]
        place = Location(unit.source, uses[-1]) if uses else place
    others = f", nor {', '.join(symbols[1:6])}" * (len(symbols) > 1)
    hint = "define it in this source, or join the two objects with `ld.lld -r`"
    return error("unsupported", f"the kernel uses {name}, and nothing defines it{others}", place, hint=hint)


def worker_library() -> bytes:
    """The worker's own code, which is built on first use."""
    compiler, source = find_compiler(), HERE / "runtime" / "worker.cc"
    files = (*sorted(source.parent.iterdir()), INCLUDE / "herdsim" / "hooks.h", HERE / "compilers.py")
    key = digest(compiler.identity, *_digests(*files))
    if (known := cache.fetch(key)) is None:
        with scratch_dir() as scratch:
            words = ["-std=c++20", "-g0", "-I", str(INCLUDE), "-c", str(source), "-o", f"{scratch}/worker.o"]
            done = compiler.compile(words, checked=False)
            if not done.returncode:
                done = compiler.link([f"{scratch}/worker.o", "-o", f"{scratch}/worker.so"])
            if done.returncode:
                message = f"{compiler.program} cannot build herdsim's worker\n{done.stderr.strip()}"
                raise error("unsupported", message, hint="pip install 'herdsim[cxx]'")
            cache.store(key, known := pack((scratch / "worker.so").read_bytes()))
    return unpack(known)
