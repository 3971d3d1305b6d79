"""A call to an external function, and the kernel that is bound to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from herdsim.simulator.diagnostics import Diagnostic, Location
from herdsim.simulator.program.code import Code, CoreInstruction
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Compute, Program, walk

Args = Sequence[Any]


class Operand(NamedTuple):
    """The type of an operand or a result. A scalar has no shape."""

    dtype: str
    shape: tuple[int, ...] | None

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())

    def __str__(self) -> str:
        return self.dtype if self.shape is None else f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class Call(NamedTuple):
    """What is known of a call before it runs.

    `setting(name)` gives a fact about the build of its C++, or else the reason that it is not known. `names` are
    those of the operands in the source.
    """

    name: str
    object_file: str
    operands: tuple[Operand, ...]
    results: tuple[Operand, ...]
    architecture: str
    location: Location
    warnings: list[Diagnostic]
    setting: Callable[[str], int | str]
    names: tuple[str, ...] = ()

    @property
    def memrefs(self) -> tuple[int, ...]:
        return tuple(i for i, operand in enumerate(self.operands) if operand.shape is not None)

    def __str__(self) -> str:
        return f"@{self.name}" + (f" in {self.object_file}" if self.object_file else "")


class Profile(NamedTuple):
    """One call. `lines` weigh its cycles by line of C++ and kind of code, if those are known.

    `operations` counts its arithmetic on elements, which at the peak rate would take `least_cycles`.
    """

    lines: Mapping[tuple[Location, str], float]
    operations: float
    least_cycles: float


class BoundKernel(NamedTuple):
    """A kernel, ready for one call site.

    `run(args)` gives the function's results, and may add to `warnings`. `cycles(args)` looks at no array's
    contents, and may get None for a scalar that comes from memory. `reads` are the operands that are wholly
    read before being written, and `writes` those that may be written. `families` are the entries of the
    device's kernel costs that the call uses. C++ that is scheduled takes `size_bytes()` of program memory.

    `together(args)` makes a function that does the calls of several cores, whose arrays are stacked along a first axis.
    It is only for a kernel that cannot fail on any data. Compiled C++ has a `site` instead, for `Kernels.queue`.
    """

    run: Callable[[Args], tuple[Any, ...]]
    cycles: Callable[[Args], int]
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    families: Collection[str] = ()
    warnings: Sequence[Diagnostic] = ()
    is_native: bool = False
    together: Callable[[Args], Callable[[], object]] | None = None
    site: Any = None
    profile: Callable[[Args], Profile | None] | None = None
    size_bytes: Callable[[], float] | None = None


class Touched(NamedTuple):
    """The elements of an array that compiled code read before it wrote them, and those that it wrote.

    Each is a mask, or None for none. `locate` gives the line of C++ that read the first of some elements.
    """

    needed: Array | None
    written: Array | None
    locate: Callable[[Array], Location]


def calls_of(program: Program) -> Iterator[tuple[Code, CoreInstruction]]:
    """Every call of an external function, with the code that it stands in."""
    codes = (entry.code for entry in walk(program.body) if isinstance(entry, Compute))
    return ((code, step) for code in codes for step in code.block.walk() if step.opcode == "call")
