"""What a program on tensors means, with no buffers in sight: every op makes a new array.

    results = evaluate(module, "main", array, 3)

Arrays hold Python numbers. What an empty tensor holds is NaN, and so is everything that is computed from it.
Memrefs are plain arrays that are updated in place.
"""

import operator

import numpy as np

from herdsim.compiler.ir.ops import lookup
from herdsim.compiler.ir.types import DYNAMIC

BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "remu": operator.mod}


def evaluate(module, entry, *args):
    with np.errstate(invalid="ignore"):
        return Reference().block(lookup(module, entry).body, args, {})


def wrapped(number):
    return (number + 2**31) % 2**32 - 2**31


def array_of(elements, shape):
    return np.resize(np.array(elements, object), shape)


def window(op, env):
    offsets, sizes, strides = (
        [env.get(entry, entry) for entry in op.mixed(group)] for group in ("offsets", "sizes", "strides")
    )
    return tuple(slice(o, o + (n - 1) * s + 1, s) for o, n, s in zip(offsets, sizes, strides, strict=True))


def shape_of(op, dynamic):
    sizes = iter(dynamic)
    return [next(sizes) if size == DYNAMIC else size for size in op.results[0].type.shape]


def updated(tensor, where, value):
    tensor = tensor.copy()
    tensor[where] = value if np.isscalar(value) else value.reshape(tensor[where].shape)
    return tensor


class Reference:
    def block(self, block, args, env):
        env.update(zip(block.args, args, strict=True))
        for op in block.ops[:-1]:
            results = self.step(op, [env[value] for value in op.operands], env)
            env.update(zip(op.results, results if isinstance(results, list) else [results], strict=False))
        return [env[value] for value in block.ops[-1].operands]

    def step(self, op, args, env):
        dialect, _, name = op.name.partition(".")
        if dialect == "arith" and name[:-1] in BINARY:
            return wrapped(BINARY[name[:-1]](*args))
        if dialect == "linalg" and name in BINARY:
            return wrapped(BINARY[name](*args[:2]))
        return getattr(self, f"{dialect}_{name}")(op, env, *args)

    def arith_constant(self, op, env):
        value = op.attr("value")
        return array_of(value, op.result.type.shape) if isinstance(value, tuple) else value

    def arith_index_cast(self, op, env, value):
        return value

    def arith_cmpi(self, op, env, left, right):
        return left == right

    def arith_select(self, op, env, condition, chosen, other):
        return chosen if condition else other

    def func_call(self, op, env, *args):
        return self.block(lookup(op, op.attr("callee")).body, args, {})

    def scf_if(self, op, env, condition):
        return self.block(op.blocks[0 if condition else 1], [], env)

    def scf_for(self, op, env, lower, upper, step, *carried):
        for i in range(lower, upper, step):
            carried = self.block(op.body, [i, *carried], env)
        return list(carried)

    def iree_gpu_barrier_region(self, op, env, *args):
        return self.block(op.body, args, env)

    def iree_gpu_value_barrier(self, op, env, *args):
        return list(args)

    def tensor_empty(self, op, env, *sizes):
        return array_of(np.nan, shape_of(op, sizes))

    memref_alloc = tensor_empty

    def bufferization_alloc_tensor(self, op, env, *args):
        return args[0] if op.group("copy") else self.tensor_empty(op, env, *args)

    def bufferization_to_tensor(self, op, env, source):
        return source.copy()

    bufferization_to_buffer = tensor_cast = bufferization_to_tensor

    def bufferization_materialize_in_destination(self, op, env, source, destination):
        if not op.results:
            destination[...] = source
        return source

    def memref_copy(self, op, env, source, destination):
        destination[...] = source

    def memref_store(self, op, env, value, memref, *indices):
        memref[indices] = value

    def memref_dealloc(self, op, env, memref):
        pass

    def tensor_extract(self, op, env, tensor, *indices):
        return tensor[indices]

    memref_load = tensor_extract

    def tensor_dim(self, op, env, tensor, dim):
        return tensor.shape[dim]

    def tensor_insert(self, op, env, value, tensor, *indices):
        return updated(tensor, indices, value)

    def tensor_extract_slice(self, op, env, tensor, *_):
        part = tensor[window(op, env)]
        return part.reshape([-1 if size == DYNAMIC else size for size in op.result.type.shape])

    def tensor_insert_slice(self, op, env, part, tensor, *_):
        return updated(tensor, window(op, env), part)

    def tensor_expand_shape(self, op, env, tensor):
        return tensor.reshape(op.result.type.shape)

    tensor_collapse_shape = tensor_expand_shape

    def tensor_from_elements(self, op, env, *elements):
        return array_of(elements, op.result.type.shape)

    def tensor_generate(self, op, env, *sizes):
        shape = shape_of(op, sizes)
        return array_of([self.block(op.body, point, env)[0] for point in np.ndindex(*shape)], shape)

    def linalg_fill(self, op, env, value, output):
        return np.full_like(output, value)

    def linalg_copy(self, op, env, source, output):
        return source

    def linalg_transpose(self, op, env, source, output):
        return source.transpose(op.attr("permutation"))

    def linalg_matmul(self, op, env, left, right, output):
        return wrapped(output + left @ right)

    def linalg_generic(self, op, env, *operands):
        maps = op.attributes["indexing_maps"]
        outputs = [array.copy() for array in operands[-len(op.results) :]]
        arrays = [*operands[: -len(outputs)], *outputs]
        for point in np.ndindex(outputs[0].shape):
            elements = [array[order.apply(point)] for array, order in zip(arrays, maps, strict=True)]
            for output, value in zip(outputs, self.block(op.body, elements, env), strict=True):
                output[point] = value
        return outputs

    def vector_transfer_read(self, op, env, tensor, start, padding):
        return tensor[start : start + op.result.type.size]

    def vector_transfer_write(self, op, env, vector, tensor, start):
        return updated(tensor, slice(start, start + len(vector)), vector)
