"""Checks the caller's arguments against the function's, and copies them to and from L3."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.simulator.engine.allocator import Allocator
from herdsim.simulator.engine.cores import Cell
from herdsim.simulator.engine.memory import Contents, Handle
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.expr import Expr
from herdsim.simulator.program.model import Buffer, Operand, Parameter, Program, written_buffers
from herdsim.simulator.program.queries import type_of


class InPlace(np.ndarray[Any, Any]):
    """A contiguous array that a dispatch works on itself, and not on a copy. Two of them may share bytes."""


class Arguments(NamedTuple):
    """The arguments of one dispatch, checked and copied.

    `scalars` are by register, and take in the sizes that a type leaves open. `contents` are by buffer. `finals` are the
    arrays that hold each argument after the run, and a timing-only run has none.
    """

    scalars: dict[str, Any]
    contents: dict[int, Contents]
    finals: tuple[Any, ...]

    @property
    def key(self) -> object:
        """All of them but their data. Arguments that share bytes are like no others, since a twin's would not."""
        arrays = [one.data for one in self.contents.values() if one.data is not None]
        if any(np.may_share_memory(*pair) for pair in itertools.combinations(arrays, 2)):
            return object()
        scalars = [np.asarray(value).tobytes() for value in self.scalars.values()]
        sizes = [(one.size_bytes, one.data is None or one.data.size) for one in self.contents.values()]
        return scalars, sizes

    def twin(self) -> Arguments:
        """The same values in other memory."""
        held = self.contents.items()
        copies = {
            n: Contents(one.size_bytes, None if one.data is None else one.data.copy()) for n, one in held
        }
        return Arguments(self.scalars, copies, ())

    def copy_from(self, other: Arguments, only: Collection[int] | None = None) -> None:
        for number, contents in self.contents.items():
            if contents.data is not None and (only is None or number in only):
                contents.data[...] = other.contents[number].data

    def registers(self, allocator: Allocator) -> dict[str, Any]:
        """Those that the function starts with, which hold the globals in L3 too."""
        found = dict(self.scalars)
        for number, buffer in enumerate(allocator.context.program.buffers):
            if number in self.contents or (buffer.initial and buffer.level == "L3"):
                found[buffer.register] = Handle(buffer, allocator.on_host(buffer, self.contents.get(number)))
        return found


def take_arguments(program: Program, given: Sequence[Any], *, raw: bool, timing_only: bool) -> Arguments:
    """An argument that is None, or left off the end, is zeros."""
    if len(given) > len(program.arguments):
        message = f"{program.name} takes {len(program.arguments)} arguments, and got {len(given)}"
        raise _refusal(program, message)
    registers: dict[str, Any] = {}
    contents: dict[int, Contents] = {}
    finals: list[Any] = []
    for position, parameter in enumerate(program.arguments):
        value = given[position] if position < len(given) else None
        if parameter.buffer is None:
            registers[parameter.register] = _scalar(program, position, parameter, value)
            finals.append(registers[parameter.register])
            continue
        buffer = program.buffers[parameter.buffer]
        array, shape = _checked(program, position, buffer, value, raw)
        size_bytes = buffer.size_bytes or math.prod(shape) * dtypes.itemsize(buffer.dtype)
        if array is not None and raw and program.iron:
            # The types of a runtime sequence bind nobody: its transfers reach as far as the host's memory does.
            size_bytes = array.nbytes
        data = None
        if not timing_only:
            source = np.zeros(size_bytes, np.uint8) if array is None else array
            is_own = array is None or isinstance(value, InPlace)
            data = np.array(source, order="C", copy=not is_own).reshape(-1).view(np.uint8)
            # Integers come back as signed or unsigned as they went in.
            dtype = array.dtype if array is not None and (raw or array.dtype.kind in "iu") else None
            flat = data.view(dtypes.numpy_dtype(buffer.dtype) if dtype is None else dtype)
            finals.append(flat if raw else flat[: math.prod(shape)].reshape(shape))
        contents[parameter.buffer] = Contents(size_bytes, data)
        free_sizes = (size for size, declared in zip(shape, buffer.shape, strict=True) if declared < 0)
        registers.update(zip(parameter.sizes, free_sizes, strict=True))
    return Arguments(registers, contents, () if timing_only else tuple(finals))


def outputs_in_place(program: Program, given: Sequence[Any]) -> list[tuple[Array, Array]]:
    """Each array of the caller's that a dispatch may write to, with a copy of what it holds now."""
    pairs = [pair for pair in zip(program.arguments, given, strict=False) if isinstance(pair[1], InPlace)]
    written = written_buffers(program.body) if pairs else ()
    return [(array, array.copy()) for parameter, array in pairs if parameter.buffer in written]


def _refusal(program: Program, message: str, hint: str = "") -> HerdsimError:
    return error("input", message, program.location, hint=hint)


def _scalar(program: Program, position: int, parameter: Parameter, value: Any) -> Any:
    array = np.asarray(0 if value is None else value)
    is_float = dtypes.is_float(parameter.dtype)
    if array.size != 1 or array.dtype.kind not in ("biufV" if is_float else "biu"):
        message = f"argument {position} of {program.name} is one {parameter.dtype}"
        message += f", and got {array.dtype}{list(array.shape)}"
        raise _refusal(program, message)
    if is_float:
        return array.reshape(()).astype(dtypes.numpy_dtype(parameter.dtype))[()]
    bits = dtypes.bits(parameter.dtype)
    return int(array.item()) & 1 if bits == 1 else ex.wrap(int(array.item()), bits)


def _checked(
    program: Program, position: int, buffer: Buffer, value: Any, raw: bool
) -> tuple[Array | None, tuple[int, ...]]:
    """The array, and the shape that the function sees it in."""
    declared = type_of(buffer)
    subject = f"argument {position} of {program.name} ({buffer.name}) is {declared}"
    if value is None:
        if -1 in buffer.shape:
            raise _refusal(program, f"{subject}, so it has to be given")
        return None, buffer.shape
    array, itemsize = np.asarray(value), dtypes.itemsize(buffer.dtype)
    got = "x".join([*map(str, array.shape), array.dtype.name])
    if array.dtype.kind not in "biufV":
        raise _refusal(program, f"{subject}, and got {got}, which holds no numbers")
    if not raw and not _same_type(array.dtype, buffer.dtype):
        hint = f"convert it with .astype({dtypes.numpy_dtype(buffer.dtype).name})"
        raise _refusal(program, f"{subject}, and got {got}", hint)
    shape = buffer.shape
    if -1 in shape and array.ndim == len(shape):
        shape = tuple(given if size < 0 else size for size, given in zip(shape, array.shape, strict=True))
    elif shape.count(-1) == 1:
        rest = array.nbytes // itemsize // max(1, -math.prod(shape))
        shape = tuple(rest if size < 0 else size for size in shape)
    needed = buffer.size_bytes or math.prod(shape) * itemsize
    is_shaped = array.ndim <= 1 or _squeezed(array.shape) == _squeezed(shape) or len(shape) <= 1
    fits = (array.nbytes >= needed or program.iron) if raw else (array.nbytes == needed and is_shaped)
    if -1 in shape or not fits:
        raise _refusal(program, f"{subject} ({needed:,} bytes), and got {got} ({array.nbytes:,} bytes)")
    return array, shape


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _same_type(given: np.dtype[Any], dtype: str) -> bool:
    """Integers are signless. NumPy's own files hold bf16 as two raw bytes."""
    if not given.isnative or given.itemsize != dtypes.itemsize(dtype):
        return False
    if dtype == "bf16":
        return given.kind == "V"
    return given.kind in ("f" if dtypes.is_float(dtype) else "biu")


def read_results(program: Program, returned: tuple[Any, ...] | None) -> tuple[Array, ...]:
    """The results of the function, each as an array of its own."""
    return tuple(_read(*result, value) for result, value in zip(program.results, returned or (), strict=True))


def _read(dtype: str, entry: Operand | Expr, value: Any) -> Array:
    if not isinstance(entry, Operand):
        value = value.task.results[value.position] if type(value) is Cell else value
        return np.array(value).astype(dtypes.numpy_dtype(dtype))
    storage, address, *numbers = value[1]
    numbers, rank = numbers or [*entry.view.sizes, *entry.view.strides], len(entry.view.sizes)
    strides = [stride * dtypes.itemsize(dtype) for stride in numbers[rank:]]
    element = dtypes.numpy_dtype(dtype)
    return np.ndarray(numbers[:rank], element, storage.contents.data, address, strides).copy()
