"""What a Program knows of the object files that its external functions come from."""

from typing import NamedTuple


class NativeFunction(NamedTuple):
    """The C++ function `symbol`, which calls know as `name`. `by` is `compiled`, or `library` for one of herdsim's.

    A parameter or the result is a `pointer`; a signed, unsigned or floating number such as `i32`, `u8` or `f32`;
    `bits16` for a class that holds a float; or `other`. `parameters` is None if they are not known. `outline` is
    what its cycles are worked out from, and is empty if the compiler gave none.
    """

    name: str
    symbol: str
    by: str
    parameters: tuple[str, ...] | None
    result: str
    outline: str = ""


class NativeCode(NamedTuple):
    """C++ that was built for the host: an ELF shared library, compressed with zlib and written in base64.

    It needs a processor of the kind `machine`, and a worker that has this version of the `interface`. It is not
    `trusted` if it came from a saved program, and the user has not asked to run it.
    """

    library: str
    machine: str
    interface: int
    functions: tuple[NativeFunction, ...]
    trusted: bool = True


class KernelObject(NamedTuple):
    """The `functions` that a program calls in the object file `name`, as they were found when it was compiled.

    Without `code`, they need stand-ins. `settings` then has what a shipped stand-in must know of the C++, such as
    a -D flag: a number, or else the reason that it is not known. `problem` is set if the object was found and
    lacks them.
    """

    name: str
    functions: tuple[str, ...]
    settings: tuple[tuple[str, int | str], ...] = ()
    code: NativeCode | None = None
    problem: str = ""
