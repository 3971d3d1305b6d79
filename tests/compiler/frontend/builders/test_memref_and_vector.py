import numpy as np

from herdsim.air.dialects import arith, memref, vector
from herdsim.air.dialects.air import module_builder
from herdsim.air.dialects.func import FuncOp
from herdsim.air.extras import types as T
from herdsim.air.ir import AffineDimExpr, AffineMap, AffineMapAttr, Attribute, DenseElementsAttr, ShapedType
from support.building import assert_same, build, builds, refused, ty


def test_allocation_and_access():
    @builds(
        "%i: index",
        """%a = memref.alloc() {alignment = 64} : memref<4xi32, 2>
        %b = memref.alloca(%i) : memref<?xi32>
        %x = memref.load %a[%i] : memref<4xi32, 2>
        memref.store %x, %b[%i] : memref<?xi32>
        %n = memref.dim %b, %i : memref<?xi32>
        memref.copy %a, %a : memref<4xi32, 2> to memref<4xi32, 2>
        memref.dealloc %a : memref<4xi32, 2>""",
    )
    def _(i):
        a = memref.AllocOp(T.memref(4, T.i32(), memory_space=2), [], [], alignment=64)
        b = memref.alloca(
            T.memref(ShapedType.get_dynamic_size(), T.i32()), dynamic_sizes=[i], symbol_operands=[]
        )
        memref.store(memref.load(a, [i]), b, [i])
        memref.dim(b, i)
        memref.copy(a, a.memref)
        memref.DeallocOp(a)


def test_integers_work_as_indices():
    @builds(
        "%a: memref<4x4xf32>",
        """%0 = arith.constant 1 : index
        %1 = arith.constant 2 : index
        %x = memref.load %a[%0, %1] : memref<4x4xf32>""",
    )
    def _(a):
        memref.load(a, [1, np.int32(2)])


def test_subview_infers_its_type():
    @builds(
        "%a: memref<8x16xf32, 2>, %i: index",
        """%0 = memref.subview %a[2, 4] [2, 4] [1, 2] : memref<8x16xf32, 2>
            to memref<2x4xf32, strided<[16, 2], offset: 36>, 2>
        %1 = memref.subview %a[%i, 0] [1, 16] [1, 1] : memref<8x16xf32, 2>
            to memref<1x16xf32, strided<[16, 1], offset: ?>, 2>
        %c = arith.constant 4 : index
        %2 = memref.subview %a[0, 0] [4, 16] [1, 1] : memref<8x16xf32, 2> to memref<4x16xf32, 2>
        %3 = memref.subview %a[%i, 0] [1, 16] [1, 1] : memref<8x16xf32, 2>
            to memref<16xf32, strided<[1], offset: ?>, 2>""",
    )
    def _(a, i):
        memref.subview(a, [2, 4], [2, 4], [1, 2])
        memref.subview(a, offsets=[i, 0], sizes=[1, 16], strides=[1, 1])
        memref.subview(a, [0, 0], [arith.constant(T.index(), 4), 16], [1, 1])
        memref.subview(
            a, [i, 0], [1, 16], [1, 1], result_type=ty("memref<16xf32, strided<[1], offset: ?>, 2>")
        )


def test_other_views():
    @builds(
        "%a: memref<4x8xi8>, %i: index",
        """%0 = memref.collapse_shape %a [[0, 1]] : memref<4x8xi8> into memref<32xi8>
        %1 = memref.expand_shape %0 [[0, 1]] output_shape [2, 16] : memref<32xi8> into memref<2x16xi8>
        %2 = memref.view %0[%i][] : memref<32xi8> to memref<4xi32>
        %3 = memref.cast %0 : memref<32xi8> to memref<?xi8>
        %4 = memref.reinterpret_cast %a to offset: [0], sizes: [16], strides: [2]
            : memref<4x8xi8> to memref<16xi8, strided<[2]>>
        %5:4 = memref.extract_strided_metadata %0 : memref<32xi8> -> memref<i8>, index, index, index""",
    )
    def _(a, i):
        flat = memref.collapse_shape(ty("memref<32xi8>"), a, [[0, 1]])
        memref.expand_shape(ty("memref<2x16xi8>"), flat, [[0, 1]], [], [2, 16])
        memref.view(ty("memref<4xi32>"), flat, i, [])
        memref.cast(ty("memref<?xi8>"), flat)
        memref.ReinterpretCastOp(ty("memref<16xi8, strided<[2]>>"), a, [], [], [], [0], [16], [2])
        memref.extract_strided_metadata(flat)


def test_globals():
    @module_builder
    def module():
        table = T.memref(3, T.i32())
        data = DenseElementsAttr.get(np.array([1, 2, 3], np.int32), type=T.tensor(3, T.i32()))
        memref.GlobalOp(
            sym_name="table", type_=table, sym_visibility="private", initial_value=data, constant=True
        )
        FuncOp.from_py_func(name="f")(lambda: memref.get_global(table, "table"))

    assert_same(
        module(),
        """memref.global "private" constant @table : memref<3xi32> = dense<[1, 2, 3]>
        func.func @f() -> memref<3xi32> {
          %0 = memref.get_global @table : memref<3xi32>
          return %0 : memref<3xi32>
        }""",
    )


def test_buffers_take_their_python_names():
    def body(source):
        tile = memref.AllocOp(T.memref(4, T.i32()), [], [])
        row = memref.subview(tile, [0], [2], [1])
        return tile, row, source

    returned = build(body, "memref<4xi32>").op.body.ops[0].body.ops[-1]
    assert [value.name for value in returned.operands] == ["tile", "row", "source"]


def test_transfers_and_reductions():
    @builds(
        "%a: memref<8x16xf32>, %i: index, %z: f32",
        """%0 = vector.transfer_read %a[%i, %i], %z {in_bounds = [true]} : memref<8x16xf32>, vector<16xf32>
        %1 = vector.broadcast %z : f32 to vector<16xf32>
        %2 = vector.fma %0, %1, %0 : vector<16xf32>
        vector.transfer_write %2, %a[%i, %i] {in_bounds = [true]} : vector<16xf32>, memref<8x16xf32>
        %3 = vector.reduction <maximumf>, %2 : vector<16xf32> into f32
        %4 = vector.reduction <add>, %2, %z : vector<16xf32> into f32
        %5 = vector.load %a[%i, %i] : memref<8x16xf32>, vector<16xf32>
        vector.store %5, %a[%i, %i] : memref<8x16xf32>, vector<16xf32>""",
    )
    def _(a, i, z):
        lanes, last = T.vector(16, T.f32()), AffineMapAttr.get(AffineMap.get_minor_identity(2, 1))
        row = vector.transfer_read(lanes, a, [i, i], last, z, [True])
        total = vector.fma(row, vector.BroadcastOp(lanes, z), row)
        vector.transfer_write(None, total, a, [i, i], last, [True])
        vector.reduction(T.f32(), vector.CombiningKind.MAXIMUMF, total)
        vector.reduction(T.f32(), "add", total, acc=z)
        vector.store(vector.load(lanes, a, [i, i]), a, [i, i])


def test_rearranging_lanes():
    @builds(
        "%m: vector<2x4xi8>, %i: index",
        """%0 = vector.extract %m[1] : vector<4xi8> from vector<2x4xi8>
        %1 = vector.extract %0[%i] : i8 from vector<4xi8>
        %2 = vector.insert %1, %0[2] : i8 into vector<4xi8>
        %3 = vector.shuffle %0, %2 [0, 4, 1] : vector<4xi8>, vector<4xi8>
        %4 = vector.interleave %0, %2 : vector<4xi8> -> vector<8xi8>
        %5:2 = vector.deinterleave %4 : vector<8xi8> -> vector<4xi8>
        %6 = vector.shape_cast %m : vector<2x4xi8> to vector<8xi8>
        %7 = vector.bitcast %6 : vector<8xi8> to vector<16xi4>
        %8 = vector.transpose %m, [1, 0] : vector<2x4xi8> to vector<4x2xi8>
        %9 = vector.multi_reduction <add>, %m, %0 [0] : vector<2x4xi8> to vector<4xi8>
        %10 = vector.extract_strided_slice %6 {offsets = [2], sizes = [4], strides = [1]}
            : vector<8xi8> to vector<4xi8>""",
    )
    def _(m, i):
        row = vector.extract(m, [], [1])
        changed = vector.insert(vector.extract(row, [i], [ShapedType.get_dynamic_size()]), row, [], [2])
        vector.shuffle(row, changed, [0, 4, 1])
        vector.deinterleave(vector.interleave(row, changed))
        flat = vector.shape_cast(T.vector(8, T.i8()), m)
        vector.bitcast(T.vector(16, T.i(4)), flat)
        vector.transpose(T.vector(4, 2, T.i8()), m, [1, 0])
        vector.multi_reduction(vector.CombiningKind.ADD, m, row, [0])
        vector.extract_strided_slice(row.type, flat, [2], [4], [1])


def test_contract():
    @builds(
        "%a: vector<4x8xbf16>, %b: vector<8x4xbf16>, %c: vector<4x4xf32>",
        """%0 = vector.contract {indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
            affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
            iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>}
            %a, %b, %c : vector<4x8xbf16>, vector<8x4xbf16> into vector<4x4xf32>""",
    )
    def _(a, b, c):
        m, n, k = map(AffineDimExpr.get, range(3))
        maps = [AffineMapAttr.get(AffineMap.get(3, 0, dims)) for dims in ([m, k], [k, n], [m, n])]
        kinds = [
            Attribute.parse(f"#vector.iterator_type<{kind}>")
            for kind in ("parallel", "parallel", "reduction")
        ]
        vector.contract(c.type, a, b, c, maps, kinds)


def test_misuse():
    refused("must be a MemRefType", lambda: memref.AllocOp(T.i32(), [], []))
    refused("must be a memref, not `x`, a value of type i32", lambda x: memref.load(x, []), "i32")
    assert (
        "index_cast"
        in refused("must be an index", lambda a, i: memref.load(a, [i]), "memref<4xi8>", "i32").hint
    )
    refused("must be a list", lambda a, i: memref.load(a, i), "memref<4xi8>", "index")
    refused("has 1 entries, but .* has rank 2", lambda a: memref.subview(a, [0], [1], [1]), "memref<4x4xi8>")
    refused("2 positions", lambda v: vector.extract(v, [], [0, 0]), "vector<4xi8>")
