"""What a Program knows of the object files that its external functions come from."""

from typing import NamedTuple


class NativeCode(NamedTuple):
    """C++ that was built for the host.

    `objects` are ELF files, each compressed with zlib and written in base64. The name in a call is `prefix` and
    then the function's symbol. `by` is `compiled`, or `library` for herdsim's own kernels. Code is not `trusted`
    if it came from a saved program and the user has not asked to run it.
    """

    objects: tuple[str, ...]
    prefix: str = ""
    by: str = "compiled"
    trusted: bool = True


class KernelObject(NamedTuple):
    """The `functions` that a program calls in the object file `name`, as they were found when it was compiled.

    Without `code`, they need stand-ins. `settings` then has what a shipped stand-in must know of the C++, such as
    a -D flag: a number, or else the reason that it is not known.
    """

    name: str
    functions: tuple[str, ...]
    settings: tuple[tuple[str, int | str], ...] = ()
    code: NativeCode | None = None
