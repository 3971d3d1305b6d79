"""Random programs on memrefs, with branches, loops, views and calls, and without deallocations.

Every function takes two buffers and a seed, from which it derives its conditions and its trip counts.
"""

import random

BUFFER = "memref<4xi32, 2>"
WIDE = "memref<2x2xi32, 2>"
PRELUDE = [f"%c{i} = arith.constant {i} : index" for i in range(8)]


def types(count):
    return ", ".join([BUFFER] * count)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.lines = []
        self.functions = []

    def fresh(self, count=None):
        self.count += count or 1
        names = [f"%v{self.count - i}" for i in range(count or 1)]
        return names if count else names[0]

    def emit(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def pick(self, values):
        """Recent values are likelier, so that buffers get passed on."""
        return values[max(self.random.randrange(len(values)) for _ in range(2))]

    def picks(self, buffers, count):
        return ", ".join(self.pick(buffers) for _ in range(count))

    def number(self, indices, below):
        mixed = self.emit(f"arith.addi {self.pick(indices)}, {self.random.choice(indices)} : index")
        scaled = self.emit(f"arith.muli {mixed}, %c{self.random.choice([1, 3, 5])} : index")
        rest = self.emit(f"arith.remui {scaled}, %c7 : index")
        return self.emit(f"arith.remui {rest}, %c{below} : index")

    def condition(self, indices):
        return self.emit(f"arith.cmpi eq, {self.number(indices, 2)}, %c0 : index")

    def body(self, buffers, indices, depth, steps):
        """Write some ops, and return the buffers that are then in scope."""
        buffers = list(buffers)
        simple = [self.alloc, self.alloc, self.update, self.scratch, self.select, self.view, self.call]
        nested = [self.branch, self.branch, self.loop, self.loop, self.while_loop, self.switch]
        for _ in range(self.random.randint(0, steps)):
            buffers += self.random.choice(simple + nested * (depth > 0))(buffers, indices, depth - 1)
        return buffers

    def add(self, buffers, target):
        self.lines.append(f"linalg.add ins({self.picks(buffers, 2)} : {types(2)}) outs({target} : {BUFFER})")

    def alloc(self, buffers, indices, depth):
        name = self.emit(f"memref.alloc() : {BUFFER}")
        self.add(buffers, name)
        return [name]

    def update(self, buffers, indices, depth):
        self.add(buffers, self.pick(buffers))
        return []

    def scratch(self, buffers, indices, depth):
        """A buffer that is allocated outside a loop, and may or may not carry a value between its trips."""
        name, trip = self.emit(f"memref.alloc() : {BUFFER}"), self.fresh()
        carries = self.random.random() < 0.5
        if carries:
            self.add(buffers, name)
        self.lines.append(f"scf.for {trip} = %c0 to %c2 step %c1 {{")
        self.add([name, *buffers] if carries else buffers, name)
        self.add([name], self.pick(buffers))
        self.add(self.alloc(buffers, indices, depth), self.pick(buffers))
        self.lines.append("}")
        return []

    def select(self, buffers, indices, depth):
        return [self.emit(f"arith.select {self.condition(indices)}, {self.picks(buffers, 2)} : {BUFFER}")]

    def view(self, buffers, indices, depth):
        wide = self.emit(
            f"memref.expand_shape {self.pick(buffers)} [[0, 1]] output_shape [2, 2] : {BUFFER} into {WIDE}"
        )
        return [self.emit(f"memref.collapse_shape {wide} [[0, 1]] : {WIDE} into {BUFFER}")]

    def call(self, buffers, indices, depth):
        if not self.functions:
            return []
        name, count = self.random.choice(self.functions)
        results = self.fresh(count)
        signature = f"({types(2)}, index) -> ({types(count)})"
        arguments = f"{self.picks(buffers, 2)}, {self.pick(indices)}"
        self.lines.append(f"{', '.join(results)} = func.call @{name}({arguments}) : {signature}")
        return results

    def region(self, opening, buffers, indices, depth, count):
        self.lines.append(opening + " {")
        inside = self.body(buffers, indices, depth, 3)
        self.lines += [f"scf.yield {self.picks(inside, count)} : {types(count)}", "}"]

    def branch(self, buffers, indices, depth):
        results = self.fresh(self.random.randint(1, 2))
        head = f"{', '.join(results)} = scf.if {self.condition(indices)} -> ({types(len(results))})"
        for opening in (head, "else"):
            self.region(opening, buffers, indices, depth, len(results))
        return results

    def switch(self, buffers, indices, depth):
        result = self.emit(f"scf.index_switch {self.number(indices, 3)} -> {BUFFER}")
        for opening in ("case 0", "case 1", "default"):
            self.region(opening, buffers, indices, depth, 1)
        return [result]

    def loop(self, buffers, indices, depth):
        count = self.random.randint(1, 3)
        results, carried, trip = self.fresh(count), self.fresh(count), self.fresh()
        inits = ", ".join(f"{name} = {self.pick(buffers)}" for name in carried)
        trips = self.number(indices, 4)
        head = f"scf.for {trip} = %c0 to {trips} step %c1 iter_args({inits}) -> ({types(count)})"
        self.region(f"{', '.join(results)} = {head}", buffers + carried, [*indices, trip], depth, count)
        return results

    def while_loop(self, buffers, indices, depth):
        limit, signature = self.number(indices, 3), f"index, {types(2)}"
        results, (i, *before), (j, *after) = self.fresh(3), self.fresh(3), self.fresh(3)
        inits = ", ".join([f"{i} = %c0", *(f"{name} = {self.pick(buffers)}" for name in before)])
        self.lines.append(f"{', '.join(results)} = scf.while ({inits}) : ({signature}) -> ({signature}) {{")
        inside = self.body(buffers + before, [*indices, i], depth, 2)
        again = self.emit(f"arith.cmpi slt, {i}, {limit} : index")
        self.lines += [f"scf.condition({again}) {i}, {self.picks(inside, 2)} : {signature}", "} do {"]
        self.lines.append(f"^bb0({j}: index, {after[0]}: {BUFFER}, {after[1]}: {BUFFER}):")
        inside = self.body(buffers + after, [*indices, j], depth, 2)
        following = self.emit(f"arith.addi {j}, %c1 : index")
        self.lines += [f"scf.yield {following}, {self.picks(inside, 2)} : {signature}", "}"]
        return results[1:]

    def function(self, name, count, fresh_results):
        head = "func.func" if name == "main" else "func.func private"
        self.lines += [
            f"{head} @{name}(%a: {BUFFER}, %b: {BUFFER}, %seed: index) -> ({types(count)}) {{",
            *PRELUDE,
        ]
        buffers = self.body(["%a", "%b"], ["%c1", "%seed"], 2, 7 if name == "main" else 3)
        for buffer in self.random.sample(buffers, 2):
            self.add([buffer, "%a"], "%a")
        if fresh_results:
            returned = ", ".join(self.alloc(buffers, [], 0)[0] for _ in range(count))
        else:
            returned = self.picks(buffers, count)
        self.lines += [f"return {returned} : {types(count)}", "}"]
        self.functions.append((name, count))


def random_program(seed, *, fresh_results=False):
    """The text of a module. With `fresh_results`, no function returns an alias of anything."""
    writer = Writer(seed)
    for name in ("f", "g", "main"):
        writer.function(name, writer.random.randint(1, 2), fresh_results)
    return "\n".join(writer.lines)
