"""`iron.algorithms`, `iron.kernels`, and C++ of the user's own."""

from pathlib import Path

import numpy as np
import pytest

import herdsim
from herdsim.simulator.kernels.cxx.paths import LIBRARY, install_dir
from support.iron import ints, one_worker, output_of, served

RAMP = np.arange(64)
# The integers that each takes after its buffers, and its output where every input and weight is 1.
CONVOLUTIONS = {
    "conv2dk1": ((32, 16, 8, 1), 16 // 2),
    "conv2dk1_i8": ((32, 16, 8, 1), 16 // 2),
    "conv2dk1_skip": ((32, 16, 8, 1, 0), 16 // 2 + 1),
    "conv2dk3": ((32, 16, 8, 3, 3, 1, 1, 0), 9 * 16 // 2),
}
SCALE = """
#include <stdint.h>
extern "C" void scale(int32_t *given, int32_t *made, int32_t count) {
  for (int i = 0; i < count; i++) made[i] = FACTOR * given[i];
}
"""


@pytest.mark.parametrize("name", ["transform_binary", "transform_parallel_binary"])
def test_a_function_is_applied_to_each_pair(iron, name):
    module = getattr(iron.algorithms, name)(lambda a, b: a - 2 * b, ints(64), tile_size=4)
    assert output_of(module, RAMP, RAMP) == (-RAMP).tolist()
    assert sum(op.name == "aie.core" for op in module.op.walk()) == (8 if "parallel" in name else 1)


def test_for_each_works_in_place(iron):
    assert output_of(iron.algorithms.for_each(lambda a: a * a, ints(64), 16), RAMP) == (RAMP**2).tolist()


def test_sizes_that_do_not_divide_are_an_error(iron):
    with pytest.raises(ValueError, match="64 elements do not divide into tiles of 16 for 8 workers"):
        iron.algorithms.transform_parallel(lambda a: a, ints(64))


def test_three_rows_slide_with_the_borders_repeated(iron):
    source, sink = iron.ObjectFifo(ints(1), depth=3), iron.ObjectFifo(ints(1))

    def digits(above, row, below, made, weights, region):
        made[0] = above[0] * 1000 + row[0] * 100 + below[0] * 10 + region

    def sequence(a, b):
        source.prod().fill(a)
        sink.cons().drain(b, wait=True)

    worker = iron.Worker(
        lambda *fifos: iron.algorithms.sliding_3row(*fifos, n_out_rows=4, do_kernel=digits),
        [source.cons(), sink.prod()],
    )
    program = iron.Program(iron.get_current_device(), iron.Runtime(sequence, [ints(4)] * 2), [worker])
    assert output_of(program.resolve_program(), [1, 2, 3, 4]) == [1120, 1231, 2341, 3442]


def test_a_library_kernel_takes_a_further_tensor_and_is_reported_as_the_librarys(iron):
    module = iron.algorithms.transform(iron.kernels.scale(32), ints(64), ints(1), tile_size=32)
    result = herdsim.run(module, np.int32(RAMP), None, np.int32([3]))
    assert result.arguments[1].tolist() == (3 * RAMP).tolist()
    assert result.to_dict()["kernels"] == [{"name": "vector_scalar_mul_vector", "by": "library"}]


def test_a_reduction(iron):
    module = iron.algorithms.reduce(iron.kernels.reduce_add(64), ints(64), ints(1))
    assert output_of(module, RAMP) == [2016]


def test_every_factory_names_a_function_of_its_file(iron):
    from herdsim.aie.library import FACTORIES

    headers = "".join(path.read_text() for path in (LIBRARY / "aie_kernels" / "shared").iterdir())
    for name in FACTORIES.keys() - {"mm", "mv", *CONVOLUTIONS}:
        kernel = FACTORIES[name]()
        assert kernel.name in Path(kernel._source.path).read_text() + headers, name


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_is_declared_as_its_cxx_takes_it(iron, name):
    scalars, expected = CONVOLUTIONS[name]
    kernel = getattr(iron.kernels, name)(32, 16, 8)
    types = kernel.arg_types()[: -len(scalars)]
    output = len(types) - (2 if "skip" in name else 1)
    ones = [
        iron.Buffer(initial_value=np.ones(shape, dtype.__args__[0]))
        for shape, dtype in (kind.__args__ for position, kind in enumerate(types) if position != output)
    ]

    def body(_, made, kernel, *ones):
        kernel(*ones[:output], made, *ones[output:], *scalars)

    made = output_of(one_worker(body, ints(1), types[output], kernel, *ones), [0])
    assert made[8:-8] == [expected] * (30 * 8)


def test_one_symbol_with_two_sets_of_flags_is_two_kernels(iron):
    def scale(factor):
        types = [ints(4), ints(4), np.int32]
        return iron.ExternalFunction(
            "scale", source_string=SCALE, arg_types=types, compile_flags=[f"-DFACTOR={factor}"]
        )

    def body(given, made, twice, tenfold, twice_again):
        twice(given, made, 4)
        tenfold(made, made, 2)
        twice_again(made, made, 1)

    module = one_worker(body, ints(4), ints(4), scale(2), scale(10), scale(2))
    assert output_of(module, [1, 1, 1, 1]) == [40, 20, 2, 2]


def test_a_script_may_put_its_kernel_beside_the_librarys(iron):
    common = served("iron.kernels._common")
    path = common._default_source_path("own_scale.cc")
    path.write_text('#include "../aie_kernel_utils.h"' + SCALE)
    kernel = common._make_extern("scale", path, [ints(16), ints(16), np.int32], compile_flags=["-DFACTOR=2"])
    assert output_of(iron.algorithms.transform(kernel, ints(64)), RAMP) == (2 * RAMP).tolist()
    assert [*LIBRARY.rglob(path.name), *install_dir().rglob(path.name)] == []
