"""Finds out what a PROGRAM on the command line is, and runs it in a session."""

import linecache
import os
import sys
import types
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from herdsim.faults import diagnose
from herdsim.session import Session
from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.diagnostics import Diagnostic, Location, error, exception_for
from herdsim.simulator.files import read_text, replacing
from herdsim.simulator.kernels.registry import declare_option, registry_scope
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result

Kind = Literal["script", "mlir", "saved"]
_EXAMPLES = Path(__file__).parent / "programs"
_NO_OUTPUTS = "--timing-only computes no outputs, so a script's own check of them fails"


def example_names() -> list[str]:
    return sorted(path.stem for path in _EXAMPLES.glob("*.py") if not path.stem.startswith("_"))


def locate(program: str) -> tuple[str, Kind]:
    """The file that PROGRAM means, and its kind."""
    if not os.path.isfile(program) and program in example_names():
        return os.path.realpath(_EXAMPLES / f"{program}.py"), "script"
    suffix = Path(program).suffix.lower()
    if not suffix and not os.path.lexists(program):
        hint = f"give a .py script, a .mlir file, a saved program, or one of {', '.join(example_names())}"
        raise error("input", f"there is no file or example called {program!r}", hint=hint)
    if suffix in (".py", ".mlir"):
        return program, "script" if suffix == ".py" else "mlir"
    text = read_text(program).lstrip()
    if text.startswith("{") or suffix == ".json":
        return program, "saved"
    return program, "script" if text.startswith("#!") else "mlir"


def execute(
    session: Session,
    program: str,
    script_args: Sequence[str] = (),
    kernels: Sequence[str] = (),
    function: str | None = None,
    args_file: str | None = None,
    save: str | None = None,
) -> None:
    """Run PROGRAM. A fault inside a script is recorded in the session; any other is raised."""
    path, kind = locate(program)
    if kind != "script" and script_args:
        raise error("input", f"only a script takes arguments, and {program} got {' '.join(script_args)}")
    if save and session.timing_only:
        raise error("input", "--save needs the data, which --timing-only skips")
    with session.opened(), stand_ins(session, kernels):
        if kind == "script":
            run_script(session, path, script_args)
            compiled = _design_left_by_script(session, function, has_files=bool(args_file or save))
            if compiled is None:
                return None
        else:
            compiled = load(session, path, kind, function)
        result = session.run(compiled, load_arguments(args_file, compiled) if args_file else ())
    return save_arrays(save, result) if save else None


def _design_left_by_script(session: Session, function: str | None, *, has_files: bool) -> Program | None:
    """The last IRON design that a script built, if it ran none. Such a script only prints or compiles."""
    if any(diagnostic.severity == "error" for diagnostic in session.diagnostics):
        return None
    # A script that has not loaded this module has built no design, and need not wait for it to load.
    designs = sys.modules.get("herdsim.compiler.frontend.iron.design")
    if designs and not len(session.runs) and session in designs.last_designs:
        return session.compile(designs.last_designs[session], function=function)
    if function or has_files:
        hint = "they are for .mlir files, and for IRON scripts that only print their design"
        raise error(
            "input", "--function, --args and --save do not apply: this script brings its own data", hint=hint
        )
    return None


@contextmanager
def stand_ins(session: Session, files: Sequence[str]) -> Iterator[None]:
    """Declare the kernels of these files. They, and the script's own, are forgotten afterwards."""
    with registry_scope():
        for path in files:
            declare_kernels(session, path)
            if errors := [diagnostic for diagnostic in session.diagnostics if diagnostic.severity == "error"]:
                raise exception_for(*errors)
        yield


def declare_kernels(session: Session, option: str) -> None:
    """Take one value of --kernels."""
    if not declare_option(option):
        run_script(session, option, name="__kernels__")


def run_script(session: Session, path: str, arguments: Sequence[str] = (), name: str = "__main__") -> None:
    """Run a script as Python would. Whatever goes wrong in it is recorded in the session, which has to be open."""
    try:
        code = compile(text := read_text(path), path, "exec", dont_inherit=True)
    except SyntaxError as problem:
        raise error("syntax", problem.msg, Location(path, problem.lineno or 0, problem.offset or 0)) from None
    except (RecursionError, MemoryError):
        raise error("limit", "the script is nested too deeply for Python", Location(path)) from None
    # Buffers are named from the source, which Python cannot read by itself in every encoding that is taken here.
    status = os.stat(path)
    linecache.cache[path] = status.st_size, status.st_mtime, [f"{line}\n" for line in text.split("\n")], path
    with _as_module(path, arguments, name) as module:
        try:
            exec(code, vars(module))
        except SystemExit as stop:
            if stop.code not in (0, None) and not any(d.severity == "error" for d in session.diagnostics):
                # Status 2 is how argparse refuses a command line.
                text = (
                    f"the script ended with status {stop.code}"
                    if isinstance(stop.code, int)
                    else str(stop.code)
                )
                cause = "input" if stop.code == 2 else "script"
                _record_failure(session, Diagnostic("error", cause, text, Location(path)))
        except Exception as problem:
            _record_failure(session, *diagnose(problem, in_script=True))


def _record_failure(session: Session, *diagnostics: Diagnostic) -> None:
    """A script that fails after a timing-only run has most often compared outputs that were never computed."""
    for found in diagnostics:
        is_suspect = session.timing_only and session.runs and found.code == "script" and not found.hint
        session.record(replace(found, hint=_NO_OUTPUTS) if is_suspect else found)


@contextmanager
def _as_module(path: str, arguments: Sequence[str], name: str) -> Iterator[types.ModuleType]:
    module = types.ModuleType(name)
    module.__file__ = os.path.abspath(path)
    before = sys.argv, list(sys.path), sys.modules.get(name), os.getcwd()
    sys.argv, sys.modules[name] = [path, *arguments], module
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    try:
        yield module
    finally:
        sys.argv, sys.path[:] = before[:2]
        sys.modules.update({name: before[2]} if before[2] else {})
        os.chdir(before[3])


def read_arrays(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return {name: archive[name] for name in archive.files}
    except OSError as problem:
        raise error("input", f"cannot read the file: {problem.strerror or problem}", Location(path)) from None
    except (zipfile.BadZipFile, ValueError, EOFError) as problem:
        hint = "write it with numpy.savez(path, arg0=..., arg1=...)"
        raise error(
            "input", f"not an .npz file of plain arrays: {problem}", Location(path), hint=hint
        ) from None


def load_arguments(path: str, program: Program) -> list[Any]:
    """`arg0`, `arg1`, ... from an .npz file. Those left out are None."""
    names, arrays = [f"arg{position}" for position in range(len(program.arguments))], read_arrays(path)
    # What `--save` wrote can be given again, results and all.
    for name in arrays:
        if name not in names and not name.startswith("result"):
            hint = f"{program.name} takes {', '.join(names) or 'no arguments'}"
            raise error(
                "input", f"the array {name!r} is no argument of the function", Location(path), hint=hint
            )
    return [arrays.get(name) for name in names]


def save_arrays(path: str, result: Result) -> None:
    arrays = {f"arg{i}": array for i, array in enumerate(result.arguments)}
    arrays |= {f"result{i}": array for i, array in enumerate(result.results)}
    with replacing(path) as scratch, open(scratch, "wb") as file:
        np.savez(file, **arrays)


def load(session: Session, path: str, kind: Kind, function: str | None) -> Program:
    """The program in a .mlir file, or a saved one."""
    if kind == "mlir":
        return session.compile(Path(path), function=function)
    from herdsim.simulator.program.storage import load_program

    program = load_program(path, run_native_code=session.run_native_code)
    if session.without or session.reuse_buffers or function not in (None, program.name):
        raise error(
            "input",
            "a saved program is already compiled, so options of the compiler do not apply",
            Location(path),
        )
    if (chosen := session.device) and chosen != program.device:
        message = (
            f"the program was compiled for its own copy of {program.device.name}, which differs from --device"
        )
        # Presets change between releases, and a command that ran a saved program has to go on running it.
        if (
            chosen.name == program.device.name
            and chosen.name in PRESETS
            and chosen == load_device(chosen.name)
        ):
            hint = "it runs on its own copy; compile the source again to use today's preset"
            session.record(Diagnostic("note", "device", message, Location(path), hint=hint))
        else:
            raise error(
                "input", message, Location(path), hint="leave --device out, or compile the source again"
            )
    return session.compiled(program, is_saved=True)
