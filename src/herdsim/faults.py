"""Says whose fault an exception is: the script's, the machine's or herdsim's own."""

import os
import traceback

from herdsim.compiler.frontend.source import is_own_file
from herdsim.simulator.diagnostics import UNKNOWN, Diagnostic, HerdsimError, Location, Related

OUT_OF_MEMORY = "this machine ran out of memory"

_MOST_CALLERS = 7
_MACHINERY = tuple(
    os.path.realpath(os.path.join(os.path.dirname(__file__), part))
    for part in (
        "simulator",
        "compiler/pipeline.py",
        "compiler/passes",
        "compiler/lowering",
        "compiler/mapping",
    )
)


def diagnose(problem: Exception, *, in_script: bool = False) -> tuple[Diagnostic, ...]:
    """An exception as diagnostics. One from a script has the user's own frames and none of ours."""
    if os.environ.get("HERDSIM_DEBUG"):
        traceback.print_exception(problem)
    if isinstance(problem, HerdsimError):
        return problem.diagnostics
    if not in_script:
        return (own_fault(problem),)
    if isinstance(problem, SyntaxError) and problem.filename:
        return (Diagnostic("error", "syntax", problem.msg, Location(problem.filename, problem.lineno or 0)),)
    stack = traceback.extract_tb(problem.__traceback__)
    outside = [frame for frame in stack if not is_own_file(frame.filename) and frame.filename[:1] != "<"]
    users = [frame for frame in outside if not _is_library(frame.filename)] or outside
    places = [(Location(f.filename, f.lineno or 0, (f.colno or 0) + 1), f.name) for f in reversed(users)]
    (place, _), *others = places or [(UNKNOWN, "")]
    callers = tuple(
        Related(at, f"called from here, in {function}") for at, function in others[:_MOST_CALLERS]
    )
    if isinstance(problem, MemoryError) or is_own_fault(problem):
        return (own_fault(problem, place),)
    return (Diagnostic("error", "script", _described(problem), place, callers),)


def is_own_fault(problem: Exception) -> bool:
    """Whether the compiler or the simulator raised this, and not code of the user's that they called.

    The builders do not count, since a script that calls one wrongly gets Python's own errors from it.
    """
    ours = False
    for frame, _ in traceback.walk_tb(problem.__traceback__):
        file = frame.f_code.co_filename
        if is_own_file(file):
            ours |= os.path.realpath(file).startswith(_MACHINERY)
        elif not (file.startswith("<") or _is_library(file)):
            ours = False
    return ours


def own_fault(problem: Exception, place: Location = UNKNOWN) -> Diagnostic:
    """The diagnostic for an exception that is no mistake of the user's."""
    if isinstance(problem, MemoryError):
        message = ": ".join(filter(None, [OUT_OF_MEMORY, str(problem)]))
        hint = "use smaller sizes, or --timing-only, which holds no data"
        return Diagnostic("error", "limit", message, place, hint=hint)
    message = f"herdsim failed with {_described(problem)}"
    hint = "this is a fault in herdsim, and says nothing of your program; HERDSIM_DEBUG=1 shows where"
    return Diagnostic("error", "internal", message, place, hint=hint)


def _is_library(file: str) -> bool:
    return "site-packages" in file or file.startswith(os.path.dirname(os.__file__) + os.sep)


def _described(problem: Exception) -> str:
    return "".join(traceback.format_exception_only(problem)).strip()
