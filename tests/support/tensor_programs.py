"""Random programs on tensors, with branches, loops, calls and memrefs, as MLIR text.

`random_program(seed)` has the entry `@main(tensor<8xi32>, tensor<4xi32>, tensor<2x2xi32>, memref<8xi32>,
memref<4xi32>, i1, i1)`. Few shapes and a taste for recent values make conflicts common.
"""

import itertools
import random

T8, T4, T2, T24, T22, DYN = (f"tensor<{shape}xi32>" for shape in ("8", "4", "2", "2x4", "2x2", "?"))
LENGTHS = {T8: 8, T4: 4, T2: 2}
SHAPES = {T8: (8,), T4: (4,), T2: (2,), T24: (2, 4), T22: (2, 2)}
STATIC = [T8, T8, T8, T4, T4, T4, T2, T24, T22]
TYPES = [*STATIC, DYN]
MEMREFS = {T8: "memref<8xi32>", T4: "memref<4xi32>"}
IDENTITY, REVERSED = "affine_map<(d0) -> (d0)>", "affine_map<(d0) -> (3 - d0)>"


def random_program(seed, size=12, *, dynamic=True):
    rng = random.Random(seed)
    types = TYPES if dynamic else STATIC
    functions, texts = [], []
    for name in ("f", "g")[: rng.randrange(3)]:
        inputs = [
            *rng.choices(types, k=rng.randint(1, 2)),
            *rng.choices([MEMREFS[T8]], k=rng.randrange(3)),
            "i1",
        ]
        results = rng.choices([*inputs[:1], rng.choice(types)], k=rng.randint(1, 2))
        visibility = rng.choice(["private ", "private ", ""])
        texts.append(Function(rng, functions, types).text(f"{visibility}@{name}", inputs, results, size // 3))
        functions = [*functions, (name, inputs, results)]
    inputs = [T8, T4, T22, *MEMREFS.values(), "i1", "i1"]
    return "".join(texts) + Function(rng, functions, types).text(
        "@main", inputs, rng.choices(types, k=rng.randint(1, 8)), size
    )


def listed(items):
    return ", ".join(map(str, items))


class Function:
    def __init__(self, rng, callees, types):
        self.rng, self.callees, self.types = rng, callees, types
        self.lines, self.scope, self.depth = [], [], 0
        self.numbers = itertools.count()

    def text(self, name, inputs, results, size):
        args = [f"{self.name(type)}: {type}" for type in inputs]
        self.lines += [f"%c{i} = arith.constant {i} : index" for i in range(5)]
        self.statements(size)
        self.finish("return", results)
        body = "".join(f"  {line}\n" for line in self.lines)
        return f"func.func {name}({listed(args)}) -> ({listed(results)}) {{\n{body}}}\n"

    def name(self, type):
        self.scope.append((f"%v{next(self.numbers)}", type))
        return self.scope[-1][0]

    def line(self, text):
        self.lines.append("  " * self.depth + text)

    def let(self, type, text):
        name = self.name(type)
        self.line(f"{name} = {text}")
        return name

    def pick(self, type):
        known = [name for name, other in self.scope if other == type]
        if known and self.rng.random() < 0.9:
            return self.rng.choice(known[-self.rng.choice([1, 1, 2, 3, 100]) :])
        return self.make(type) or self.rng.choice(known)

    def make(self, type):
        if type == "i32":
            return self.let(type, f"arith.constant {self.rng.randrange(100)} : i32")
        if type == "index":
            return self.rng.choice(["%c0", "%c1"])
        if type == DYN:
            size = self.rng.choice(["%c2", "%c3", "%c4"])
            return self.let(DYN, f"tensor.extract_slice {self.pick(T8)}[1] [{size}] [1] : {T8} to {DYN}")
        if type in SHAPES:
            return self.rng.choice([self.fill, self.constant, self.generate, self.from_elements])(type)
        return None

    def index(self):
        """0 or 1."""
        return self.pick("index")

    def output(self, type):
        if self.rng.random() < 0.65:
            return self.pick(type)
        name = self.let(
            type, f"{self.rng.choice(['tensor.empty'] * 3 + ['bufferization.alloc_tensor'])}() : {type}"
        )
        if self.rng.random() < 0.8:
            self.scope.pop()
        return name

    def finish(self, terminator, types):
        self.line(f"{terminator} {listed([self.pick(type) for type in types])} : {listed(types)}")

    def statements(self, count):
        flat = [
            self.fill,
            self.binary,
            self.binary,
            self.insert,
            self.insert,
            self.extract,
            self.slice,
            self.tile,
        ]
        flat += [
            self.tile,
            self.insert_slice,
            self.reshape,
            self.matrix,
            self.generic,
            self.vector,
            self.select,
        ]
        flat += [self.memref, self.memref, self.call, self.copy] + [self.dynamic] * (DYN in self.types)
        nested = [self.loop, self.loop, self.loop, self.branch, self.branch, self.branch, self.barrier]
        for _ in range(count):
            self.rng.choice(flat + nested * (self.depth < 3))(self.rng.choice(STATIC))

    def fill(self, type):
        return self.let(
            type, f"linalg.fill ins({self.pick('i32')} : i32) outs({self.output(type)} : {type}) -> {type}"
        )

    def constant(self, type):
        rows = [self.rng.sample(range(100), SHAPES[type][-1]) for _ in range(2)]
        value = self.rng.choice([7, rows if len(SHAPES[type]) == 2 else rows[0]])
        return self.let(type, f"arith.constant dense<{value}> : {type}")

    def generate(self, type):
        indices = [f"%i{next(self.numbers)}" for _ in SHAPES[type]]
        head = f"^bb0({listed(f'{i}: index' for i in indices)}):"
        body = (
            f"{indices[0]}_ = arith.index_cast {indices[-1]} : index to i32 tensor.yield {indices[0]}_ : i32"
        )
        return self.let(type, f"tensor.generate {{ {head} {body} }} : {type}")

    def from_elements(self, type):
        count = LENGTHS.get(type) or 2 * SHAPES[type][1]
        return self.let(
            type, f"tensor.from_elements {listed([self.pick('i32') for _ in range(count)])} : {type}"
        )

    def binary(self, type, output=None):
        kind, left, right = self.rng.choice(["add", "sub"]), output or self.pick(type), self.pick(type)
        if output is None and self.rng.random() < 0.1:
            return self.let(type, f"arith.{kind}i {left}, {right} : {type}")
        output = output or self.output(type)
        return self.let(
            type, f"linalg.{kind} ins({left}, {right} : {type}, {type}) outs({output} : {type}) -> {type}"
        )

    def element(self, type):
        return f"{self.pick(type)}[{listed([self.index() for _ in SHAPES.get(type, '?')])}] : {type}"

    def insert(self, type):
        self.let(type, f"tensor.insert {self.pick('i32')} into {self.element(type)}")

    def extract(self, type):
        self.let("i32", f"tensor.extract {self.element(type)}")

    def window(self):
        """The type of a whole, the type of a part, and where the part lies."""
        i = self.rng.choice([0, 1, self.index()])
        return self.rng.choice(
            [
                (T8, T4, f"[{self.rng.choice([i, 0, 4, 4])}] [4] [1]"),
                (T8, T4, f"[{i}] [4] [2]"),
                (T4, T2, f"[{self.rng.choice([i, 2])}] [2] [1]"),
                (T4, T4, "[0] [4] [1]"),
                (T24, T4, f"[{i}, 0] [1, 4] [1, 1]"),
                (T24, T2, f"[0, {i}] [2, 1] [1, 1]"),
                (T24, T22, f"[0, {i}] [2, 2] [1, 1]"),
            ]
        )

    def slice(self, _):
        whole, part, where = self.window()
        self.let(part, f"tensor.extract_slice {self.pick(whole)}{where} : {whole} to {part}")

    def insert_slice(self, _):
        whole, part, where = self.window()
        self.let(
            whole,
            f"tensor.insert_slice {self.pick(part)} into {self.output(whole)}{where} : {part} into {whole}",
        )

    def tile(self, _):
        whole, part, where = self.window()
        tensor = self.pick(whole)
        piece = self.let(part, f"tensor.extract_slice {tensor}{where} : {whole} to {part}")
        self.binary(part, piece)
        self.statements(self.rng.choice([0, 0, 1]))
        self.let(whole, f"tensor.insert_slice {self.pick(part)} into {tensor}{where} : {part} into {whole}")

    def reshape(self, _):
        flat, folded = self.rng.choice([(T8, T24), (T4, T22)])
        if self.rng.random() < 0.5:
            self.let(flat, f"tensor.collapse_shape {self.pick(folded)} [[0, 1]] : {folded} into {flat}")
        else:
            shape = f"output_shape {list(SHAPES[folded])}"
            self.let(folded, f"tensor.expand_shape {self.pick(flat)} [[0, 1]] {shape} : {flat} into {folded}")

    def matrix(self, _):
        a, b, output = self.pick(T22), self.pick(T22), f"outs({self.output(T22)} : {T22})"
        product = f"linalg.matmul ins({a}, {b} : {T22}, {T22}) {output} -> {T22}"
        self.let(
            T22,
            self.rng.choice([product, f"linalg.transpose ins({a} : {T22}) {output} permutation = [1, 0]"]),
        )

    def generic(self, _):
        """Two outputs, one of them accumulated, an input that may run backwards, and a captured one."""
        maps = listed([self.rng.choice([IDENTITY, REVERSED]), IDENTITY, IDENTITY])
        operands = f"ins({self.pick(T4)} : {T4}) outs({self.pick(T4)}, {self.output(T4)} : {T4}, {T4})"
        extra = self.rng.choice(["arith.constant 1 : i32", f"tensor.extract {self.element(T4)}"])
        body = f"%e = {extra} %s = arith.addi %a, %b : i32 %t = arith.subi %a, %e : i32"
        traits = f'{{indexing_maps = [{maps}], iterator_types = ["parallel"]}}'
        self.line(
            f"{self.name(T4)}, {self.name(T4)} = linalg.generic {traits} {operands} "
            f"{{ ^bb0(%a: i32, %b: i32, %c: i32): {body} linalg.yield %s, %t : i32, i32 }} -> ({T4}, {T4})"
        )

    def vector(self, _):
        type, kind = self.rng.choice([T8, T4]), "vector<4xi32>"
        read = f"vector.transfer_read {self.pick(T8)}[{self.index()}], {self.pick('i32')} : {T8}, {kind}"
        vector, start = self.let(kind, read), self.index() if type == T8 else "%c0"
        self.let(type, f"vector.transfer_write {vector}, {self.output(type)}[{start}] : {kind}, {type}")

    def select(self, type):
        self.let(type, f"arith.select {self.pick('i1')}, {self.pick(type)}, {self.pick(type)} : {type}")

    def copy(self, type):
        source = self.pick(type)
        kind = self.rng.randrange(3)
        if kind == 0:
            self.let(type, f"bufferization.alloc_tensor() copy({source}) : {type}")
        elif kind == 1:
            self.let(type, f"linalg.copy ins({source} : {type}) outs({self.output(type)} : {type}) -> {type}")
        else:
            target = self.fill(type)
            self.statements(self.rng.randrange(4))
            signature = f"({type}, {type}) -> {type}"
            self.let(
                type, f"bufferization.materialize_in_destination {self.pick(type)} in {target} : {signature}"
            )

    def dynamic(self, _):
        kind = self.rng.randrange(4)
        if kind == 0:
            self.let(DYN, f"tensor.cast {self.pick(T4)} : {T4} to {DYN}")
        elif kind == 1:
            tensor = self.pick(DYN)
            size = self.let("size", f"tensor.dim {tensor}, %c0 : {DYN}")
            self.let(
                T8, f"tensor.insert_slice {tensor} into {self.pick(T8)}[2] [{size}] [1] : {DYN} into {T8}"
            )
        else:
            self.insert(DYN)

    def memref(self, _):
        known = [(name, type) for name, type in self.scope if type in MEMREFS.values()]
        type = self.rng.choice([T8, T4])
        kind = self.rng.choice([0, *range(6)]) if known else self.rng.randrange(2)
        if kind == 0:
            flag = self.rng.choice(["read_only", ""])
            memref = self.let(
                "buffer", f"bufferization.to_buffer {self.pick(type)} {flag} : {type} to {MEMREFS[type]}"
            )
            self.statements(self.rng.randrange(4))
            if not flag:
                self.line(f"memref.store {self.pick('i32')}, {memref}[{self.index()}] : {MEMREFS[type]}")
            self.let(type, f"bufferization.to_tensor {memref} : {MEMREFS[type]} to {type}")
        elif kind == 1:
            memref = self.let("buffer", f"memref.alloc() : {MEMREFS[type]}")
            self.materialize(type, memref)
            self.let(type, f"bufferization.to_tensor {memref} restrict writable : {MEMREFS[type]} to {type}")
            self.statements(2)
            if self.rng.random() < 0.5:
                self.materialize(type, memref)
                self.statements(1)
                self.let("i32", f"memref.load {memref}[{self.index()}] : {MEMREFS[type]}")
            self.line(f"memref.dealloc {memref} : {MEMREFS[type]}")
        else:
            memref, buffer = self.rng.choice(known)
            type = buffer.replace("memref", "tensor")
            if kind == 2:
                self.line(f"memref.store {self.pick('i32')}, {memref}[{self.index()}] : {buffer}")
            elif kind == 3:
                self.let(type, f"bufferization.to_tensor {memref} : {buffer} to {type}")
            else:
                self.materialize(type, memref)

    def materialize(self, type, memref):
        signature = f"({type}, {MEMREFS[type]}) -> ()"
        self.line(
            f"bufferization.materialize_in_destination {self.pick(type)} in writable {memref} : {signature}"
        )

    def call(self, _):
        types = {type for _, type in self.scope}
        callees = [callee for callee in self.callees if MEMREFS[T8] in types or MEMREFS[T8] not in callee[1]]
        if callees:
            name, inputs, results = self.rng.choice(callees)
            call = f"func.call @{name}({listed([self.pick(type) for type in inputs])})"
            self.line(
                f"{listed(map(self.name, results))} = {call} : ({listed(inputs)}) -> ({listed(results)})"
            )

    def region(self, types, terminator, start=None):
        outer = list(self.scope)
        self.depth += 1
        if start:
            start()
        self.statements(self.rng.randrange(4))
        self.finish(terminator, types)
        self.depth -= 1
        self.scope = outer

    def nest(self, type):
        """The types and the names of the results of an op with regions."""
        types = [
            self.rng.choice([type, type, self.rng.choice(self.types)]) for _ in range(self.rng.randint(1, 3))
        ]
        return types, [f"%v{next(self.numbers)}" for _ in types]

    def loop(self, type):
        types, results = self.nest(type)
        args, i = [f"{name}_in" for name in results], f"%i{next(self.numbers)}"
        carried = listed(
            [
                f"{arg} = {self.output(t) if t != DYN else self.pick(t)}"
                for arg, t in zip(args, types, strict=True)
            ]
        )
        bounds = f"%c0 to %c{self.rng.choice([0, 1, 2, 3, 3])} step %c1"
        self.line(f"{listed(results)} = scf.for {i} = {bounds} iter_args({carried}) -> ({listed(types)}) {{")

        def start():
            self.scope += zip(args, types, strict=True)
            parity = self.let("index", f"arith.remui {i}, %c2 : index")
            self.let("i1", f"arith.cmpi eq, {parity}, %c0 : index")

        self.region(types, "scf.yield", start)
        self.line("}")
        self.scope += zip(results, types, strict=True)

    def branch(self, type):
        types, results = self.nest(type)
        self.line(f"{listed(results)} = scf.if {self.pick('i1')} -> ({listed(types)}) {{")
        self.region(types, "scf.yield")
        self.line("} else {")
        self.region(types, "scf.yield")
        self.line("}")
        self.scope += zip(results, types, strict=True)

    def barrier(self, type):
        if self.rng.random() < 0.3:
            self.let(type, f"iree_gpu.value_barrier {self.pick(type)} : {type}")
            return
        types, results = self.nest(type)
        arg = f"{results[0]}_in"
        self.line(f"{listed(results)} = iree_gpu.barrier_region ins({self.pick(type)} : {type}) {{")
        self.line(f"^bb0({arg}: {type}):")
        self.region(types, "iree_gpu.yield", lambda: self.scope.append((arg, type)))
        self.line(f"}} : {listed(types)}")
        self.scope += zip(results, types, strict=True)
