"""Random loop nests over a few small buffers, with every kind of dependence between trips."""

import numpy as np

from herdsim.simulator.program.dtypes import is_float, numpy_dtype

SIZE = 96
LANES = 4
BUFFERS = 4

_BINARY = {
    True: "addf addf addf subf mulf divf maximumf minimumf maxnumf minnumf",
    False: "addi addi addi subi muli andi ori xori maxsi minsi maxui minui shrsi shrui shli divsi remui",
}
_OTHER_TYPE = {"bf16": "f32", "f16": "f64", "f32": "f64", "i4": "i8", "i8": "i32", "i1": "i16", "i32": "i64"}
DTYPES = (*_OTHER_TYPE, "f64", "i64")


class RandomNest:
    def __init__(self, random, dtype):
        self.random, self.dtype, self.float = random, dtype, is_float(dtype)
        self.memref = f"memref<{SIZE}x{dtype}>"
        self.vector = f"vector<{LANES}x{dtype}>"
        self.lines, self.count = [], 0
        scope = {"index": [], dtype: ["%s"], self.vector: [], "places": []}
        self.emit(scope, self.vector, f"vector.broadcast %s : {dtype} to {self.vector}")
        for _ in range(random.randint(1, 2)):
            self.loop(scope, 1)
        results = f"{dtype}, {self.vector}"
        buffers = ", ".join(f"%m{i}: {self.memref}" for i in range(BUFFERS))
        self.signature = f"({buffers}, %s: {dtype}, %n: index) -> ({results})"
        self.body = "\n".join(
            [*self.lines, f"return {scope[dtype][-1]}, {scope[self.vector][-1]} : {results}"]
        )

    def arguments(self, seed):
        """Views of one array, which sometimes overlap."""
        rng, size = np.random.default_rng(seed), SIZE * (BUFFERS + 1)
        numbers = rng.normal(size=size) if self.float else rng.integers(-8, 8, size)
        if self.float:
            numbers[rng.integers(0, size, 24)] = rng.choice(
                [0.0, -0.0, 1.0, np.inf, np.nan], 24, p=[0.4, 0.4, 0.1, 0.05, 0.05]
            )
        whole = (numbers > 0 if self.dtype == "i1" else numbers).astype(numpy_dtype(self.dtype))
        starts = [i * SIZE for i in range(BUFFERS)]
        if rng.random() < 0.3:
            starts[3] = starts[rng.integers(3)] + rng.choice([0, 1, LANES])
        scalar = whole[-1] if self.float else int(whole[-1])
        return whole, (*(whole[start : start + SIZE] for start in starts), scalar, int(rng.integers(3)))

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, scope, type, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        scope.setdefault(type, []).append(name)
        return name

    def pick(self, scope, type):
        return self.random.choice(scope[type][-3:])

    def place(self, scope, type, writing):
        random = self.random
        known = [place for place, of in scope["places"] if of == type]
        if known and random.random() < 0.6:
            return random.choice(known)
        unit = LANES if type == self.vector else 1
        indices = [*scope["index"], "%n"]
        strides = [unit * 3**level for level in range(len(indices) - 1)][:: random.choice([1, -1])]
        terms = [f"d{i} * {random.choice([s, s, s, 0, 0, 1])}" for i, s in enumerate(strides)]
        address = " + ".join([*terms, random.choice(["0", "0", "0", "1", "40", f"d{len(strides)}"])])
        if random.random() < 0.15:
            address = f"({address}) * 5 mod 31"
        dims = ", ".join(f"d{i}" for i in range(len(indices)))
        index = self.emit({}, "", f"affine.apply affine_map<({dims}) -> ({address})>({', '.join(indices)})")
        if not self.float and self.dtype != "i1" and random.random() < 0.1:
            data = self.emit(
                {}, "", f"arith.index_castui {self.pick(scope, self.dtype)} : {self.dtype} to index"
            )
            index = self.emit({}, "", f"arith.remui {data}, %c64 : index")
        buffer = random.randrange(writing, BUFFERS) if random.random() < 0.7 else 3 * writing
        place = f"%m{buffer}[{index}]"
        scope["places"].append((place, type))
        return place

    def load(self, scope, type, place=None):
        place = place or self.place(scope, type, False)
        if type == self.dtype:
            return self.emit(scope, type, f"memref.load {place} : {self.memref}")
        bounds = self.random.choice(["{in_bounds = [true]}", ""])
        return self.emit(scope, type, f"vector.transfer_read {place}, %s {bounds} : {self.memref}, {type}")

    def store(self, scope, type, place=None):
        place, value = place or self.place(scope, type, True), scope[type][-1]
        if type == self.dtype:
            self.lines.append(f"memref.store {value}, {place} : {self.memref}")
        else:
            self.lines.append(f"vector.transfer_write {value}, {place} : {type}, {self.memref}")

    def combine(self, scope, type, left=None):
        left, right = left or self.pick(scope, type), self.pick(scope, type)
        if self.float and self.random.random() < 0.2:
            return self.emit(scope, type, f"math.fma {right}, {self.pick(scope, type)}, {left} : {type}")
        opcode = self.random.choice(_BINARY[self.float].split())
        operands = ", ".join([left, right][:: self.random.choice([1, -1])])
        return self.emit(scope, type, f"arith.{opcode} {operands} : {type}")

    def accumulate(self, scope, type):
        self.load(scope, type)
        place = self.place(scope, type, True)
        self.combine(scope, type, self.load({}, type, place))
        self.store(scope, type, place)

    def convert(self, scope, type):
        if self.dtype not in _OTHER_TYPE:
            return
        wide = type.replace(self.dtype, _OTHER_TYPE[self.dtype])
        up, work, down = ("extf", "math.tanh", "truncf") if self.float else ("extui", "math.ctpop", "trunci")
        value = self.emit({}, "", f"arith.{up} {self.pick(scope, type)} : {type} to {wide}")
        value = self.emit({}, "", f"{work} {value} : {wide}")
        self.emit(scope, type, f"arith.{down} {value} : {wide} to {type}")

    def across_lanes(self, scope, _):
        vector, dtype, value = self.vector, self.dtype, self.pick(scope, self.vector)
        kind = self.random.choice(["add", "mul", "maximumf" if self.float else "maxui"])
        choices = [
            (dtype, f"vector.reduction <{kind}>, {value} : {vector} into {dtype}"),
            (dtype, f"vector.reduction <{kind}>, {value}, {self.pick(scope, dtype)} : {vector} into {dtype}"),
            (dtype, f"vector.extract {value}[{scope['index'][-1]}] : {dtype} from {vector}"),
            (vector, f"vector.broadcast {self.pick(scope, dtype)} : {dtype} to {vector}"),
            (vector, f"vector.shuffle {value}, {self.pick(scope, vector)} [5, 0, 2, 7] : {vector}, {vector}"),
        ]
        self.emit(scope, *self.random.choice(choices))

    def contract(self, scope, _):
        square = f"vector<2x2x{self.dtype}>"
        values = self.load(scope, self.vector), self.load(scope, self.vector), self.pick(scope, self.vector)
        a, b, c = (self.emit({}, "", f"vector.shape_cast {v} : {self.vector} to {square}") for v in values)
        maps = ", ".join(f"affine_map<(i, j, k) -> ({dims})>" for dims in ("i, k", "j, k", "i, j"))
        traits = f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "reduction"]}}'
        d = self.emit({}, "", f"vector.contract {traits} {a}, {b}, {c} : {square}, {square} into {square}")
        self.emit(scope, self.vector, f"vector.shape_cast {d} : {square} to {self.vector}")

    def inner(self, scope):
        return {key: list(values) for key, values in scope.items()}

    def branch(self, scope, type):
        if self.random.random() < 0.7:
            test = f"arith.cmpi slt, {self.random.choice(scope['index'])}, %n : index"
        else:
            compare = "cmpf ugt" if self.float else "cmpi sgt"
            test = f"arith.{compare}, {self.pick(scope, self.dtype)}, %s : {self.dtype}"
        condition, result = self.emit({}, "", test), self.name()
        self.lines.append(f"{result} = scf.if {condition} -> ({type}) {{")
        for ending in ("} else {", "}"):
            inner = self.inner(scope)
            self.random.choice([self.load, self.store, self.combine, self.accumulate])(inner, type)
            self.lines += [f"scf.yield {inner[type][-1]} : {type}", ending]
        scope[type].append(result)

    def loop(self, scope, depth):
        random, inner = self.random, self.inner(scope)
        types = random.choices([self.dtype, self.vector], k=random.choice([0, 0, 1, 1, 2]))
        index, carried, results = self.name(), [self.name() for _ in types], [self.name() for _ in types]
        header = (
            f"scf.for {index} = %c0 to {random.choice(['%c3'] * 6 + ['%c2', '%n', *scope['index']])} step %c1"
        )
        if types:
            starts = ", ".join(
                f"{name} = {self.pick(scope, t)}" for name, t in zip(carried, types, strict=True)
            )
            header = f"{', '.join(results)} = {header} iter_args({starts}) -> ({', '.join(types)})"
        self.lines.append(header + " {")
        inner["index"].append(index)
        for name, type in zip(carried, types, strict=True):
            inner[type].append(name)
        moves = [
            self.load,
            self.load,
            self.combine,
            self.combine,
            self.store,
            self.accumulate,
            self.accumulate,
        ]
        moves += [self.convert, self.across_lanes, self.branch, self.contract]
        moves += [lambda scope, _: self.loop(scope, depth + 1)] * 3 * (depth < 3)
        main = random.choice([self.dtype, self.vector])
        for _ in range(random.randint(1, 4)):
            random.choice(moves)(inner, main)
        if types:
            pairs = zip(carried, types, strict=True)
            ends = [
                self.combine(inner, t, name) if random.random() < 0.6 else self.pick(inner, t)
                for name, t in pairs
            ]
            self.lines.append(f"scf.yield {', '.join(ends)} : {', '.join(types)}")
        self.lines.append("}")
        for name, type in zip(results, types, strict=True):
            scope[type].append(name)
