"""Small air.api kernels around a body that a test supplies, and ways to look at their IR."""

from types import SimpleNamespace

from herdsim.air import api as air
from herdsim.compiler.frontend.api.declarations import claim_declarations
from herdsim.compiler.ir.ops import constant_of


def launch_of(body, *, dtype=air.i32, size=(64, 64), grid=None, target="npu1"):
    """A launch over the input `k.A` and the output `k.B`, whose body is `body(k)`."""
    claim_declarations()
    A = air.tensor(size, dtype)
    B = air.tensor(size, dtype)
    launch = air.launch(grid, target=target)
    k = SimpleNamespace(A=A, B=B, dtype=dtype)

    def at_point(i):
        k.i = i
        body(k)

    launch.body(at_point if grid else lambda: body(k))
    return launch


def in_segment(body, grid=None):
    """A launch body that runs `body(k)` in a segment, where `k.l2(shape)` allocates."""

    def launch_body(k):
        k.segment = air.segment(grid)
        k.l2 = lambda shape: air.alloc(shape, k.dtype, scope=k.segment.private())

        def at_copy(u):
            k.u = u
            body(k)

        k.segment.body(at_copy if grid else lambda: body(k))

    return launch_body


def in_herd(body, grid=(2, 2), shape=None):
    """A body that runs `body(k)` in a herd, with the coordinates `k.x` and `k.y`. `k.l1(shape)` allocates."""

    def outer_body(k):
        k.herd = air.herd([range(tiles) for tiles in grid], shape=shape or grid)

        def l1(shape, dtype=k.dtype, vector=None):
            return air.alloc(shape, dtype, scope=k.herd.private(), vector=vector)

        @k.herd.body
        def _(x, y):
            k.x, k.y, k.l1 = x, y, l1
            body(k)

    return outer_body


def traced(body, **options):
    """The module of a launch whose body is `body(k)`. It need not write an output."""
    launch = launch_of(body, **options)
    launch.tensors[-1].is_output = True
    return launch.build().op


def named(root, name):
    return [op for op in root.walk() if op.name == name]


def only(root, name):
    (op,) = named(root, name)
    return op


def outline(block):
    """The names of a block's ops, without constants, index arithmetic and the terminator."""
    return [op.name for op in block.ops[:-1] if op.name not in ("arith.constant", "affine.apply")]


def bounds(loop):
    return tuple(map(constant_of, loop.operands))


def sizes(level):
    return tuple(map(constant_of, level.group("sizes")))


def pattern(op, side):
    """The offsets, sizes and strides of one side of a transfer. An offset that varies is its affine map."""
    offsets = [o if isinstance(o, int) else str(o.op.attr("map")) for o in op.mixed(f"{side}_offsets")]
    return offsets, op.mixed(f"{side}_sizes"), op.mixed(f"{side}_strides")
