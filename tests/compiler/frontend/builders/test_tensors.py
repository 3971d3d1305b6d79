from herdsim.air.dialects import arith, bufferization, gpu, iree_gpu, tensor
from herdsim.air.extras import types as T
from herdsim.air.ir import IntegerAttr, ShapedType
from support.building import build, builds, refused


def test_tensor_ops():
    @builds(
        "%x: f32, %i: index",
        """%0 = tensor.empty(%i) : tensor<?x4xf32>
        %1 = tensor.insert %x into %0[%i, %i] : tensor<?x4xf32>
        %2 = tensor.extract %1[%i, %i] : tensor<?x4xf32>
        %3 = tensor.extract_slice %1[%i, 0] [2, 4] [1, 1] : tensor<?x4xf32> to tensor<2x4xf32>
        %4 = tensor.insert_slice %3 into %0[0, 0] [2, 4] [1, 1] : tensor<2x4xf32> into tensor<?x4xf32>
        %5 = tensor.collapse_shape %3 [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>
        %6 = tensor.expand_shape %5 [[0, 1]] output_shape [4, 2] : tensor<8xf32> into tensor<4x2xf32>
        %7 = tensor.from_elements %x, %2 : tensor<2xf32>
        %8 = tensor.generate {
        ^bb0(%j: index):
          %9 = arith.index_cast %j : index to i32
          tensor.yield %9 : i32
        } : tensor<4xi32>""",
    )
    def _(x, i):
        empty = tensor.empty([i, 4], T.f32())
        written = tensor.insert(x, empty, [i, i])
        element = tensor.extract(written, [i, i])
        start = [ShapedType.get_dynamic_size(), 0]
        part = tensor.extract_slice(T.tensor(2, 4, T.f32()), written, [i], [], [], start, [2, 4], [1, 1])
        tensor.insert_slice(part, empty, [], [], [], [0, 0], [2, 4], [1, 1])
        flat = tensor.collapse_shape(T.tensor(8, T.f32()), part, [[0, 1]])
        tensor.expand_shape(T.tensor(4, 2, T.f32()), flat, [[0, 1]], [], [4, 2])
        tensor.from_elements(T.tensor(2, T.f32()), [x, element])

        @tensor.generate(T.tensor(4, T.i32()), [])
        def ramp(j: T.index()):
            return arith.index_cast(T.i32(), j)


def test_generate_needs_no_annotations():
    module = build(lambda: tensor.generate(T.tensor(2, 3, T.index()), [])(lambda i, j: arith.addi(i, j)))
    assert module.operation.verify()


def test_bufferization_ops():
    @builds(
        "%a: memref<8xi32>",
        """%0 = bufferization.to_tensor %a restrict writable : memref<8xi32> to tensor<8xi32>
        %1 = bufferization.alloc_tensor() copy(%0) {memory_space = 2 : i64} : tensor<8xi32>
        %2 = bufferization.materialize_in_destination %0 in %1
            : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
        bufferization.materialize_in_destination %2 in writable %a : (tensor<8xi32>, memref<8xi32>) -> ()
        %3 = bufferization.to_buffer %2 read_only : tensor<8xi32> to memref<8xi32>
        %4 = bufferization.clone %3 : memref<8xi32> to memref<8xi32>""",
    )
    def _(a):
        value = bufferization.to_tensor(buffer=a, result=T.tensor(8, T.i32()), restrict=True, writable=True)
        fresh = bufferization.alloc_tensor(
            value.type, [], copy=value, memory_space=IntegerAttr.get(T.i64(), 2)
        )
        placed = bufferization.materialize_in_destination(value.type, value, fresh)
        bufferization.materialize_in_destination(None, placed, a, writable=True, restrict=False)
        bufferization.clone(a.type, bufferization.to_buffer(a.type, placed, read_only=True))


def test_barriers():
    @builds(
        "%t: tensor<8xi32>",
        """%0 = iree_gpu.barrier_region ins(%t : tensor<8xi32>) {
        ^bb0(%shared: tensor<8xi32>):
          %odd = tensor.extract_slice %shared[1] [4] [2] : tensor<8xi32> to tensor<4xi32>
          iree_gpu.yield %odd : tensor<4xi32>
        } : tensor<4xi32>
        %1 = iree_gpu.value_barrier %0 : tensor<4xi32>
        %2:2 = iree_gpu.value_barrier %1, %t : tensor<4xi32>, tensor<8xi32>
        gpu.barrier""",
    )
    def _(t):
        @iree_gpu.barrier_region(inputs=[t])
        def odd(shared):
            return tensor.extract_slice(T.tensor(4, T.i32()), shared, [], [], [], [1], [4], [2])

        iree_gpu.value_barrier([odd.type, t.type], [iree_gpu.value_barrier(odd), t])
        gpu.barrier()


def test_misuse():
    refused("must be a tensor, not `a`", lambda a: tensor.extract(a, [0]), "memref<4xi32>")
    refused("not None", lambda: tensor.generate(T.tensor(2, T.i32()), [])(lambda i: None))
