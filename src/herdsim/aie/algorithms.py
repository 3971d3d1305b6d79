"""`iron.algorithms`: whole designs that apply one function to tensors, and loops over rows for a worker's function.

A tensor is given as its type, once for all inputs and the output. Until mid-2026 each was given as itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from herdsim.aie.host import get_current_device
from herdsim.compiler.frontend.builders.errors import as_int, expect, misuse
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.control import range_
from herdsim.compiler.frontend.iron.fifos import ObjectFifo
from herdsim.compiler.frontend.iron.functions import Kernel
from herdsim.compiler.frontend.iron.program import Program
from herdsim.compiler.frontend.iron.runtime import Runtime
from herdsim.compiler.frontend.iron.taps import TensorTiler2D
from herdsim.compiler.frontend.iron.types import array_type, dtype_of, is_array_type, shape_of
from herdsim.compiler.frontend.iron.values import is_number
from herdsim.compiler.frontend.iron.workers import Worker


@contextmanager
def _holding(*handles: Any) -> Iterator[list[Any]]:
    """One object of each fifo, for the length of the block. A fifo that is None gives None."""
    yield [handle and handle.acquire(1) for handle in handles]
    for handle in filter(None, handles):
        handle.release(1)


def _type_of(given: Any) -> Any:
    return given if is_array_type(given) else array_type(given.shape, given.dtype)


def _count(tensor_type: Any) -> int:
    return math.prod(shape_of(tensor_type))


def _common_type(arguments: Sequence[Any], tensors: int) -> tuple[Any, Sequence[Any]]:
    """The flat type of the inputs and the output, and the arguments after them."""
    taken = 1 if is_array_type(arguments[0]) else tensors
    found = [_type_of(argument) for argument in arguments[:taken]]
    if len(found) < taken or any(other != found[0] for other in found):
        raise misuse(f"this takes an array type, or {tensors} tensors of one shape and type")
    return array_type(_count(found[0]), dtype_of(found[0])), arguments[taken:]


def _tiled(
    func: Any,
    arguments: Sequence[Any],
    inputs: int,
    tile_size: int,
    *,
    lanes: int = 1,
    in_place: bool = False,
    passes_size: bool = True,
) -> Module:
    """Each of `lanes` workers takes a run of the tensors, a tile at a time.

    A kernel is called with the tiles, the further arguments and the tile's size. Any other function is called for
    each element. A further argument that is a tensor is sent once, and held for the whole dispatch.
    """
    whole, further = _common_type(arguments, inputs + (not in_place))
    size, tile = _count(whole), array_type(as_int(tile_size, "`tile_size`", 1), dtype_of(whole))
    if size % (tile_size * lanes):
        raise misuse(f"{size:,} elements do not divide into tiles of {tile_size:,} for {lanes} workers")
    if isinstance(func, Kernel) and func.tile_size() != tile_size:
        raise misuse(
            f"`tile_size` is {tile_size}, and the kernel `{func.name}` takes tiles of {func.tile_size()}"
        )
    held_types = [_type_of(argument) for argument in further if not is_number(argument)]
    held = [ObjectFifo(held_type, name=f"param{i}") for i, held_type in enumerate(held_types)]
    names = [*(f"in{i}" for i in range(inputs)), "out"]
    fifos = [
        [ObjectFifo(tile, name=f"{name}_{lane}" if lanes > 1 else name) for name in names]
        for lane in range(lanes)
    ]

    def work(streams: list[Any], parameters: list[Any]) -> None:
        with _holding(*parameters) as objects:
            extra = [argument if is_number(argument) else objects.pop(0) for argument in further]
            for _ in range_(size // tile_size // lanes):
                with _holding(*streams) as tiles:
                    if isinstance(func, Kernel):
                        func(*tiles, *extra, *[tile_size] * passes_size)
                    else:
                        for i in range_(tile_size):
                            tiles[-1][i] = func(*(source[i] for source in tiles[:-1]))

    def sequence(*buffers: Any) -> None:
        output = buffers[inputs - in_place]
        for fifo, buffer in zip(held, buffers[len(buffers) - len(held) :], strict=True):
            fifo.prod().fill(buffer)
        for (*sources, sink), run in zip(
            fifos, TensorTiler2D.simple_tiler((1, size), (1, size // lanes)), strict=True
        ):
            for fifo, buffer in zip(sources, buffers, strict=False):
                fifo.prod().fill(buffer, run)
            sink.cons().drain(output, run, wait=True)

    workers = [
        Worker(work, [[*(fifo.cons() for fifo in sources), sink.prod()], [fifo.cons() for fifo in held]])
        for *sources, sink in fifos
    ]
    runtime = Runtime(sequence, [*[whole] * (inputs + (not in_place)), *held_types])
    return Program(get_current_device(), runtime, workers).resolve_program()


def _transform(name: str, inputs: int, is_parallel: bool) -> Callable[..., Module]:
    def design(
        func: Any,
        *arguments: Any,
        tile_size: int = 16,
        num_channels: int = 1,
        pass_size_to_kernel: bool = True,
    ) -> Module:
        if inputs == 2 and len(arguments) > 1 and is_array_type(arguments[0]):
            arguments, tile_size = arguments[:1], arguments[1]
        lanes = get_current_device().cols * as_int(num_channels, "`num_channels`", 1) if is_parallel else 1
        return _tiled(func, arguments, inputs, tile_size, lanes=lanes, passes_size=pass_size_to_kernel)

    design.__name__ = design.__qualname__ = name
    return accepts(ignored="trace_size")(design)


transform = _transform("transform", 1, False)
transform_binary = _transform("transform_binary", 2, False)
transform_parallel = _transform("transform_parallel", 1, True)
transform_parallel_binary = _transform("transform_parallel_binary", 2, True)


@accepts()
def for_each(func: Any, tensor_ty: Any, *params: Any, tile_size: int = 16) -> Module:
    """Replace each element of one tensor."""
    if params and is_array_type(tensor_ty):
        return _tiled(func, [tensor_ty], 1, params[0], in_place=True)
    return _tiled(func, (tensor_ty, *params), 1, tile_size, in_place=True)


@accepts(ignored="trace_size")
def reduce(func: Any, input_ty: Any, output_ty: Any) -> Module:
    """One call of a kernel, with all of the input, the output and the input's size."""
    kernel = expect(func, Kernel, "the function of a reduction", "a kernel")
    source, sink = ObjectFifo(input_ty, name="in"), ObjectFifo(output_ty, name="out")

    def work(given: Any, made: Any) -> None:
        with _holding(given, made) as objects:
            kernel(*objects, _count(input_ty))

    def sequence(values: Any, result: Any) -> None:
        source.prod().fill(values)
        sink.cons().drain(result, wait=True)

    worker = Worker(work, [source.cons(), sink.prod()])
    return Program(get_current_device(), Runtime(sequence, [input_ty, output_ty]), [worker]).resolve_program()


def _each_row(fifos: Sequence[Any], rows: int, do_kernel: Callable[..., Any], of_wts: Any) -> None:
    with _holding(of_wts) as weights:
        for _ in range_(rows):
            with _holding(*fifos) as objects:
                do_kernel(*objects, *weights)


def row_at_a_time(of_in: Any, of_out: Any, *, n_rows: int, do_kernel: Any, of_wts: Any = None) -> None:
    _each_row([of_in, of_out], n_rows, do_kernel, of_wts)


def row_at_a_time_with_skip(
    of_in: Any, of_out: Any, of_skip: Any, *, n_rows: int, do_kernel: Any, of_wts: Any = None
) -> None:
    _each_row([of_in, of_out, of_skip], n_rows, do_kernel, of_wts)


def row_at_a_time_tiled(
    of_in: Any, of_out: Any, *, n_rows: int, n_tiles_per_row: int, do_kernel: Any, of_wts: Any = None
) -> None:
    _each_row([of_in, of_out], n_rows * n_tiles_per_row, do_kernel, of_wts)


def sliding_3row(of_in: Any, of_out: Any, *, n_out_rows: int, do_kernel: Any, of_wts: Any = None) -> None:
    """Make each row from three. The first and the last row stand in for the one beyond them.

    The kernel's last argument is 0 at the top, 1 in the middle and 2 at the bottom.
    """

    def make_row(window: tuple[int, int, int], region: int) -> None:
        rows = of_in.acquire(window[-1] + 1)
        with _holding(of_out) as made:
            do_kernel(*(rows[i] for i in window), *made, *weights, region)
            if region:
                of_in.release(region)

    with _holding(of_wts) as weights:
        make_row((0, 0, 1), 0)
        for _ in range_(n_out_rows - 2):
            make_row((0, 1, 2), 1)
        make_row((0, 1, 1), 2)
