"""Seeded bodies for `real_mlir`: arithmetic, vectors, views and branches. None has a result that MLIR leaves open."""

import math
import random
import struct

from herdsim.compiler.ir.dialects.linalg_named import (
    CONTRACTIONS,
    CONVOLUTIONS,
    INPUTS,
    POOLS,
    QUANTIZED,
    WINDOWS,
)

INTEGERS = ("i4", "i8", "i16", "i32", "i64")
FLOATS = ("bf16", "f16", "f32", "f64")
_INTEGER_OPS = "addi subi muli andi ori xori maxsi maxui minsi minui"
_DIVISIONS = "divsi divui remsi remui ceildivsi ceildivui floordivsi"
_FLOAT_OPS = "arith.addf arith.subf arith.mulf arith.divf arith.maximumf arith.minimumf math.copysign"
_ROUNDINGS = "arith.negf math.absf math.ceil math.floor math.round math.roundeven math.trunc math.sqrt"


def width(type):
    return int(type.lstrip("bfi"))


def shaped(kind, shape, element):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>" if shape else element


class Body:
    """`labels` has, for each number that the body writes, the line that made it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.labels = [], []

    def text(self):
        return "\n".join(self.lines).replace("OUT", f"memref<{len(self.labels)}xi64>") + "\n"

    def let(self, text, results=1):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}{f':{results}' * (results > 1)} = {text}")
        return name

    def constant(self, number, type="index"):
        return self.let(f"arith.constant {number} : {type}")

    def number(self, type):
        if type in INTEGERS:
            half = 1 << width(type) - 1
            return self.random.choice(
                [0, 1, -1, -half, half - 1, *(self.random.randrange(-half, half) for _ in "abc")]
            )
        value = self.random.choice(
            [0.0, -0.0, 0.5, -2.5, 1.5, *(self.random.uniform(-300, 300) for _ in "abcd")]
        )
        return f"{struct.unpack('f', struct.pack('f', value))[0]:.9e}"

    def vector(self, shape, element, numbers=None):
        items = [
            str(self.random.randrange(-9, 10) if numbers is None else numbers())
            for _ in range(math.prod(shape))
        ]
        items = [f"{item}.0" for item in items] if element in FLOATS else items
        for size in reversed(shape):
            items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
        return self.constant(f"dense<{items[0]}>", shaped("vector", shape, element))

    def mask(self, shape):
        return self.vector(shape, "i1", lambda: self.random.choice(["true", "true", "false"]))

    def show(self, value, type, shape=(), label=None):
        """Write a value out, with all NaNs alike."""
        label = label or self.lines[-1]
        if shape:
            flat = f"vector<{math.prod(shape)}x{type}>"
            value = self.let(f"vector.shape_cast {value} : {shaped('vector', shape, type)} to {flat}")
            for lane in range(math.prod(shape)):
                self.show(self.let(f"vector.extract {value}[{lane}] : {type} from {flat}"), type, label=label)
            return
        if type in FLOATS:
            is_nan = self.let(f"arith.cmpf uno, {value}, {value} : {type}")
            value = self.let(f"arith.bitcast {value} : {type} to {(type := f'i{width(type)}')}")
            value = self.let(f"arith.select {is_nan}, {self.constant(-1, type)}, {value} : {type}")
        if type != "i64":
            value = self.let(f"arith.{'index_cast' if type == 'index' else 'extsi'} {value} : {type} to i64")
        self.lines.append(f"memref.store {value}, %out[{self.constant(len(self.labels))}] : OUT")
        self.labels.append(label)


def integers(b):
    pick, type = b.random.choice, b.random.choice(INTEGERS)
    x, y = (b.constant(b.number(type), type) for _ in "xy")
    divisor, shift = (
        b.constant(pick([1, 2, 3, 7, -2, -5]), type),
        b.constant(b.random.randrange(width(type)), type),
    )
    b.show(b.let(f"arith.{pick(_INTEGER_OPS.split())} {x}, {y} : {type}"), type)
    b.show(b.let(f"arith.{pick(_DIVISIONS.split())} {x}, {divisor} : {type}"), type)
    b.show(b.let(f"arith.{pick(['shli', 'shrsi', 'shrui'])} {x}, {shift} : {type}"), type)
    b.show(b.let(f"math.{pick(['ctlz', 'cttz', 'ctpop', 'absi'])} {x} : {type}"), type)
    b.show(b.let(f"arith.cmpi {pick(['eq', 'slt', 'sge', 'ult', 'ule', 'ugt'])}, {x}, {y} : {type}"), "i1")
    b.show(b.let(f"arith.mul{pick('su')}i_extended {x}, {y} : {type}", 2) + "#1", type)
    b.show(b.let(f"arith.{pick(['index_cast', 'index_castui'])} {x} : {type} to index"), "index")
    b.show(b.let(f"arith.{pick('su')}itofp {x} : {type} to {(real := pick(['f32', 'f64']))}"), real)
    if (other := pick(INTEGERS)) != type:
        cast = "trunci" if width(other) < width(type) else pick(["extsi", "extui"])
        b.show(b.let(f"arith.{cast} {x} : {type} to {other}"), other)


def floats(b):
    pick, type = b.random.choice, b.random.choice(FLOATS)
    x, y = (b.constant(b.number(type), type) for _ in "xy")
    b.show(b.let(f"{pick(_FLOAT_OPS.split())} {x}, {y} : {type}"), type)
    b.show(b.let(f"{pick(_ROUNDINGS.split())} {x} : {type}"), type)
    # `math.clampf` is left out: MLIR 22 expands it with its bounds swapped, so that it always gives the upper one.
    b.show(b.let(f"arith.cmpf {pick(['oeq', 'ogt', 'one', 'ueq', 'ule', 'une'])}, {x}, {y} : {type}"), "i1")
    b.show(b.let(f"arith.fptosi {x} : {type} to i32"), "i32")
    if width(other := pick(FLOATS)) != width(type):
        b.show(
            b.let(f"arith.{'truncf' if width(other) < width(type) else 'extf'} {x} : {type} to {other}"),
            other,
        )


def unsigned_loop(b):
    type = b.random.choice(["i8", "i16", "i32", "i64", "index"])
    middle = 1 << (64 if type == "index" else width(type)) - 1
    lower, upper = (middle + b.random.randrange(-40, 40) for _ in "lu")
    lower, upper, step = (
        b.constant(n - 2 * middle * (n >= middle), type) for n in (lower, upper, b.random.randint(1, 9))
    )
    start, n = b.constant(0, type), len(b.lines)
    body = f"""%t{n} = arith.muli %s{n}, {step} : {type}
        %u{n} = arith.addi %t{n}, %i{n} : {type}
        scf.yield %u{n} : {type}"""
    heading = f"scf.for unsigned %i{n} = {lower} to {upper} step {step} iter_args(%s{n} = {start}) -> {type} : {type}"
    b.show(b.let(f"{heading} {{\n{body}\n}}"), type)


def _maybe_masked(b, shape, op, type):
    if b.random.random() < 0.3:
        return b.let(op)
    return b.let(f"vector.mask {b.mask(shape)} {{ {op} }} : {shaped('vector', shape, 'i1')} -> {type}")


def vectors(b):
    pick, element = b.random.choice, b.random.choice(["i32", "f32"])
    m, n, k = (b.random.randint(2, 3) for _ in "mnk")
    kind = pick(
        ["add", "mul", *(["maxsi", "minui", "and", "xor"] if element == "i32" else ["maximumf", "minnumf"])]
    )
    row, (left, right, result) = (
        f"vector<{k}x{element}>",
        (shaped("vector", s, element) for s in ((m, k), (n, k), (m, n))),
    )
    x, y, z, start = (
        b.vector((m, k), element),
        b.vector((n, k), element),
        b.vector((m, n), element),
        b.vector((k,), element),
    )
    one = b.constant("3.0" if element == "f32" else 3, element)
    b.show(
        _maybe_masked(b, (k,), f"vector.reduction <{kind}>, {start}, {one} : {row} into {element}", element),
        element,
    )
    b.show(b.let(f"vector.multi_reduction <{kind}>, {x}, {start} [0] : {left} to {row}"), element, (k,))
    maps = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("m, k", "n, k", "m, n"))
    traits = f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}'
    op = f"vector.contract {traits} {x}, {y}, {z} : {left}, {right} into {result}"
    b.show(_maybe_masked(b, (m, n, k), op, result) if element == "i32" else b.let(op), element, (m, n))
    b.show(b.let(f"vector.transpose {x}, [1, 0] : {left} to vector<{k}x{m}x{element}>"), element, (k, m))
    lanes = [b.random.randrange(m + n) for _ in "ab"]
    b.show(b.let(f"vector.shuffle {x}, {y} {lanes} : {left}, {right}"), element, (2, k))


def _numbered(b, count, element="i32"):
    """A flat buffer whose elements all differ."""
    type, n = f"memref<{count}x{element}SPACE>", len(b.lines)
    buffer, bounds = b.let(f"memref.alloc() : {type}"), [b.constant(number) for number in (0, count, 1, 37)]
    b.lines.append(
        f"""scf.for %i{n} = {bounds[0]} to {bounds[1]} step {bounds[2]} {{
        %m{n} = arith.muli %i{n}, {bounds[3]} : index
        %x{n} = arith.index_cast %m{n} : index to {element}
        memref.store %x{n}, {buffer}[%i{n}] : {type} }}"""
    )
    return buffer, type


def transfers(b):
    flat, flat_type = _numbered(b, 20)
    type, moved = "memref<4x5xi32SPACE>", "vector<3x3xi32>"
    buffer = b.let(f"memref.expand_shape {flat} [[0, 1]] output_shape [4, 5] : {flat_type} into {type}")
    at = [f"{buffer}[{b.constant(b.random.randrange(4))}, {b.constant(b.random.randrange(5))}]" for _ in "wr"]
    write = f"vector.transfer_write {b.vector((3, 3), 'i32')}, {at[0]} : {moved}, {type}"
    b.lines.append(f"vector.mask {b.mask((3, 3))} {{ {write} }} : vector<3x3xi1>")
    order = f"affine_map<(a, b) -> ({b.random.choice(['a, b', 'b, a'])})>"
    read = f"vector.transfer_read {at[1]}, {b.constant(-1, 'i32')} {{permutation_map = {order}}} : {type}, {moved}"
    b.show(_maybe_masked(b, (3, 3), read, moved), "i32", (3, 3))


def packed_lanes(b):
    raw, raw_type = _numbered(b, 8, "i8")
    element, lanes = b.random.choice([("i4", 8), ("i4", 4), ("i2", 8), ("i1", 8)])
    type, vector = f"memref<{6 * 8 // width(element)}x{element}SPACE>", f"vector<{lanes}x{element}>"
    view, wide = b.let(f"memref.view {raw}[{b.constant(2)}][] : {raw_type} to {type}"), f"vector<{lanes}xi8>"
    value = b.let(f"vector.load {view}[{b.constant(b.random.randrange(3))}] : {type}, {vector}")
    b.show(b.let(f"arith.extsi {value} : {vector} to {wide}"), "i8", (lanes,), b.lines[-2])
    if element != "i1":  # LLVM leaves open what one i1 is in a byte that has other bits set.
        bits = f"vector<{lanes}xi1>"
        mask, at = b.let(f"vector.create_mask {b.constant(3)} : {bits}"), b.constant(1)
        some = f"vector.maskedload {view}[{at}], {mask}, {value} : {type}, {bits}, {vector} into {vector}"
        b.show(b.let(f"arith.extsi {b.let(some)} : {vector} to {wide}"), "i8", (lanes,), some)
    b.lines.append(f"vector.store {value}, {view}[{b.constant(1)}] : {type}, {vector}")
    b.show(b.let(f"vector.load {raw}[{b.constant(0)}] : {raw_type}, vector<8xi8>"), "i8", (8,))


class _Dynamic(int):
    """A number that a type does not state. What is computed from it is not stated either."""

    def __add__(self, other):
        return _Dynamic(int(self) + int(other))

    def __mul__(self, other):
        return _Dynamic(int(self) * int(other))

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self):
        return "?"


class _View:
    def __init__(self, b):
        raw, raw_type = _numbered(b, 256, "i8")
        self.b, self.type = b, "memref<4x2x6xi32SPACE>"
        self.name = b.let(
            f"memref.view {raw}[{b.constant(4 * b.random.randrange(9))}][] : {raw_type} to {self.type}"
        )
        self.offset, self.sizes, self.strides = 0, [4, 2, 6], [12, 6, 1]

    def become(self, text, offset, sizes, strides, word="to"):
        layout = f"strided<[{', '.join(map(str, strides))}], offset: {offset!s}>"
        stays_plain = word == "into" and "strided" not in self.type
        type = f"memref<{''.join(f'{size!s}x' for size in sizes)}i32{f', {layout}' * (not stays_plain)}SPACE>"
        self.name = self.b.let(f"{text} : {self.type} {word} {type}")
        self.type, self.offset, self.sizes, self.strides = type, offset, sizes, strides

    def loosely(self, numbers):
        """Some of these become operands."""
        numbers = [_Dynamic(n) if self.b.random.random() < 0.3 else int(n) for n in numbers]
        spelled = (self.b.constant(int(n)) if isinstance(n, _Dynamic) else str(n) for n in numbers)
        return numbers, f"[{', '.join(spelled)}]"

    def subview(self):
        starts = [self.b.random.randrange(max(size - 1, 1)) for size in self.sizes]
        steps = [self.b.random.choice([1, 1, 2]) for _ in starts]
        sizes = [
            -((start - size) // step) for start, size, step in zip(starts, self.sizes, steps, strict=True)
        ]
        (starts, a), (sizes, b), (steps, c) = map(self.loosely, (starts, sizes, steps))
        terms = zip(starts, self.strides, strict=True)
        offset = sum((start * stride for start, stride in terms if str(start) != "0"), self.offset)
        strides = [step * stride for step, stride in zip(steps, self.strides, strict=True)]
        self.become(f"memref.subview {self.name}{a} {b} {c}", offset, sizes, strides)

    def transpose(self):
        order = self.b.random.sample(range(len(self.sizes)), len(self.sizes))
        before, after = (", ".join(f"d{dim}" for dim in dims) for dims in (sorted(order), order))
        sizes, strides = ([numbers[dim] for dim in order] for numbers in (self.sizes, self.strides))
        self.become(f"memref.transpose {self.name} ({before}) -> ({after})", self.offset, sizes, strides)

    def cast(self):
        self.become(
            f"memref.cast {self.name}", _Dynamic(self.offset), self.sizes, [*map(_Dynamic, self.strides)]
        )

    def reinterpret(self):
        ((offset,), a), (sizes, b), (strides, c) = map(
            self.loosely, ([self.b.random.randrange(9)], [4, 4], [8, 2])
        )
        self.become(
            f"memref.reinterpret_cast {self.name} to offset: {a}, sizes: {b}, strides: {c}",
            offset,
            sizes,
            strides,
        )

    def _is_stated(self):
        return not any(isinstance(number, _Dynamic) for number in self.sizes + self.strides)

    def collapse(self):
        (*outer, rows, columns), (*steps, long, short) = [1, *self.sizes], [0, *self.strides]
        if outer and self._is_stated() and long == short * columns and columns > 1:
            groups = [[dim] for dim in range(len(outer) - 1)] + [[len(outer) - 1, len(outer)]]
            sizes, strides = [*outer[1:], rows * columns], [*steps[1:], short]
            self.become(f"memref.collapse_shape {self.name} {groups}", self.offset, sizes, strides, "into")

    def expand(self):
        (*outer, last), (*steps, step) = self.sizes, self.strides
        if not any(isinstance(size, _Dynamic) for size in self.sizes):
            inner = self.b.random.choice([n for n in range(1, last + 1) if last % n == 0])
            groups = [[dim] for dim in range(len(outer))] + [[len(outer), len(outer) + 1]]
            sizes = [*outer, last // inner, inner]
            text = f"memref.expand_shape {self.name} {groups} output_shape {sizes}"
            self.become(text, self.offset, sizes, [*steps, step * inner, step], "into")

    def show(self):
        b, rank, label = self.b, len(self.sizes), self.b.lines[-1]
        for corner in ([0] * rank, [size - 1 for size in self.sizes]):
            indices = ", ".join(b.constant(index) for index in corner)
            b.show(b.let(f"memref.load {self.name}[{indices}] : {self.type}"), "i32", label=label)
        types = "memref<i32SPACE>" + ", index" * (1 + 2 * rank)
        parts = b.let(f"memref.extract_strided_metadata {self.name} : {self.type} -> {types}", 2 + 2 * rank)
        b.show(b.let(f"memref.load {parts}#0[] : memref<i32SPACE>"), "i32", label=f"the base of {label}")
        for number in range(1, 2 + 2 * rank):
            b.show(f"{parts}#{number}", "index", label=f"metadata {number} of {label}")


def views(b):
    """On a core, the views before the loop are folded into addresses, and those in it are core code."""
    view = _View(b)
    steps = [
        view.subview,
        view.subview,
        view.transpose,
        view.cast,
        view.reinterpret,
        view.collapse,
        view.expand,
    ]
    for step in b.random.choices(steps, k=b.random.randrange(4)):
        step()
    view.show()
    b.lines.append(f"affine.for %once{len(b.lines)} = 0 to 2 {{")
    for step in b.random.choices(steps, k=b.random.randrange(3)):
        step()
    view.show()
    b.lines.append("}")


def indices(b):
    x, y = (b.constant(b.random.randrange(-50, 50)) for _ in "xy")
    size = b.random.randint(2, 9)
    terms = f"a floordiv {size} - b, (a * 3 + b) mod {size}, (b - a) ceildiv {size}"
    b.show(
        b.let(f"affine.{b.random.choice(['min', 'max'])} affine_map<(a)[b] -> ({terms})>({x})[{y}]"), "index"
    )
    digits = b.let(
        f"affine.delinearize_index {b.constant(b.random.randrange(99))} into ({size}, 3) : index, index, index",
        3,
    )
    b.show(
        b.let(f"affine.linearize_index [{digits}#2, {digits}#0, {digits}#1] by (4, 5, {size}) : index"),
        "index",
    )


_LOOPS = CONTRACTIONS | CONVOLUTIONS | {name: letters for name, (letters, _) in POOLS.items()}
NAMED = [name for name in (*_LOOPS, *QUANTIZED) if name in INPUTS and name != "contract"]


def named_linalg(b):
    """Each named product, convolution and pooling in turn, on bytes. Its result is stirred into one number."""
    name = NAMED[len(b.labels) % len(NAMED)]
    operands = _LOOPS[QUANTIZED.get(name, name)].split(",")
    sizes = {letter: b.random.randint(1, 3) for letter in sorted(set(",".join(operands).lower()))}
    windows, is_plain = (
        [letter for letter in operands[0] if letter in WINDOWS],
        name in ("conv_1d", "conv_2d", "conv_3d"),
    )
    strides, dilations = ([1 if is_plain else b.random.randint(1, 2) for _ in windows] for _ in "sd")
    for letter, stride, dilation in zip(windows, strides, dilations, strict=True):
        outer, inner = (sizes[loop] - 1 for loop in WINDOWS[letter])
        sizes[letter] = outer * stride + inner * dilation + 1
    attributes = "cast = #linalg.type_fn<cast_unsigned>" if name == "matmul" else ""
    if windows and not is_plain:
        type = f"tensor<{len(windows)}xi64>"
        attributes = f"strides = dense<{strides}> : {type}, dilations = dense<{dilations}> : {type}"
    given = []
    for letters, element in zip(operands, ("i8", "i8", "i32"), strict=True):
        shape = [sizes[letter] for letter in letters]
        flat, flat_type = _numbered(b, math.prod(shape), element)
        type = f"memref<{''.join(f'{size}x' for size in shape)}{element}SPACE>"
        text = (
            f"memref.expand_shape {flat} {[[*range(len(shape))]]} output_shape {shape}"
            if shape
            else f"memref.collapse_shape {flat} []"
        )
        given.append((flat if len(shape) == 1 else b.let(f"{text} : {flat_type} into {type}"), type))
    *inputs, (output, output_type) = given
    inputs += [(b.constant(number, "i32"), "i32") for number in (3, -2) if name in QUANTIZED]
    names, types = (", ".join(part) for part in zip(*inputs, strict=True))
    b.lines.append(
        label := f"linalg.{name} {{{attributes}}} ins({names} : {types}) outs({output} : {output_type})"
    )
    start, factor, n = b.constant(0, "i32"), b.constant(31, "i32"), len(b.lines)
    total = f"""affine.for %i{n} = 0 to {math.prod(shape)} iter_args(%s{n} = {start}) -> i32 {{
        %x{n} = memref.load {flat}[%i{n}] : {flat_type}
        %m{n} = arith.muli %s{n}, {factor} : i32
        %t{n} = arith.addi %m{n}, %x{n} : i32
        affine.yield %t{n} : i32 }}"""
    b.show(b.let(total), "i32", label=label)


def branches(b):
    """Blocks that jump anywhere, and stir a number on the way, until their fuel is gone."""
    count, n = b.random.randint(2, 4), len(b.lines)
    start, fuel, zero, one, three = (
        b.constant(number, "i32") for number in (b.random.randrange(99), 12, 0, 1, 3)
    )
    lines = [f"cf.br ^b0({start}, {fuel} : i32, i32)"]
    for i in range(count):
        v, bit = f"%b{n}_{i}", b.constant(1 << b.random.randrange(4), "i32")
        first, second = (f"^b{b.random.randint(1, count)}({v}y, {v}g : i32, i32)" for _ in "ab")
        lines.append(
            f"""^b{i}({v}x: i32, {v}f: i32):
            {v}m = arith.muli {v}x, {three} : i32
            {v}y = arith.addi {v}m, {b.constant(i + 1, "i32")} : i32
            {v}g = arith.subi {v}f, {one} : i32
            {v}e = arith.cmpi eq, {v}g, {zero} : i32
            cf.cond_br {v}e, ^b{count}({v}m, {v}f : i32, i32), ^t{i}
            ^t{i}:
            {v}a = arith.andi {v}y, {bit} : i32
            {v}c = arith.cmpi eq, {v}a, {zero} : i32
            cf.cond_br {v}c, {first}, {second}"""
        )
    lines.append(
        f"^b{count}(%x{n}: i32, %f{n}: i32):\n%r{n} = arith.xori %x{n}, %b{n}_0y : i32\nscf.yield %r{n} : i32"
    )
    b.show(b.let("scf.execute_region -> i32 {\n" + "\n".join(lines) + "\n}"), "i32")


# Each with how many of it go into one body.
FAMILIES = {
    integers: 40,
    floats: 40,
    unsigned_loop: 20,
    vectors: 8,
    transfers: 8,
    packed_lanes: 8,
    views: 20,
    indices: 20,
    named_linalg: len(NAMED),
    branches: 12,
}


def body_of(family, seed):
    body = Body(f"{family.__name__} {seed}")
    for _ in range(FAMILIES[family]):
        family(body)
    return body
