"""Random programs with tokens, channels and barriers, and their races worked out from the rules of order alone.

A program is drawn as one sequence of ops in which every get follows its put, so none can deadlock. The check
knows nothing of the simulator: it lists every element of every access, and closes the order transitively.
"""

import itertools
import random
from dataclasses import dataclass, field

LENGTH = 16
TYPES = {
    "x": f"memref<{LENGTH}xi32>",
    "y": f"memref<{LENGTH}xi32>",
    "s": f"memref<{LENGTH}xi32, 1>",
    "t": f"memref<{LENGTH}xi32, 1>",
    "p": f"memref<{LENGTH}xi32, 2>",
    "q": f"memref<{LENGTH}xi32, 2>",
}
OUTER = "xyst"


@dataclass(eq=False)
class Node:
    """One access: a put, a get, a fill or one side of a DMA. Without a buffer it only joins others."""

    line: int = 0
    buffer: object = None
    elements: frozenset = frozenset()
    writes: bool = False
    is_async: bool = False
    core: int | None = None
    herd: object = None
    phase: int = 0
    after: set = field(default_factory=set)


@dataclass(eq=False)
class Scope:
    """The segment or a herd, as far as it has been drawn. Tokens and fences are kept for each core."""

    cores: list
    is_async: bool = False
    phase: int = 0
    tokens: list = field(default_factory=list)
    fences: dict = field(default_factory=dict)


class RandomProgram:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.nodes, self.channels = [], [], []
        self.asynchrony = self.random.choice([0, 0.5, 1, 1])
        self.care = self.random.choice([0.4, 0.8, 0.95])
        self.segment = Scope([None], fences={None: set()})
        self._names = itertools.count()
        self._unread = []
        self._write(f"func.func @main(%a: {TYPES['x']}, %b: {TYPES['y']}) {{")
        self._write(f"air.segment @seg args(%x=%a, %y=%b) : {TYPES['x']}, {TYPES['y']} {{")
        for name in "st":
            self._write(f"%{name} = memref.alloc() : {TYPES[name]}")
        for _ in range(self.random.choice([0, 1, 1, 2])):
            self._steps(self.segment, self.random.randint(0, 2))
            self._herd()
        self._steps(self.segment, self.random.randint(1, 5))
        while self._unread:
            self._get(self.segment, [None])
        self._write("}\nreturn\n}")
        self.text = "\n".join([*self.lines, *(f"air.channel @{name} [1]" for name in self.channels)])

    def _write(self, line):
        self.lines.append(line)

    def _herd(self):
        count, name = self.random.randint(1, 3), f"h{next(self._names)}"
        herd = Scope(list(range(count)), self.random.random() < self.asynchrony)
        prefix, waits, (token,), before = self._dependencies(self.segment, [None], herd.is_async)
        herd.fences = {core: before[None] | self.segment.fences[None] for core in herd.cores}
        self._write(f"%{name}x = arith.constant {count} : index")
        self._write(f"%{name}y = arith.constant 1 : index")
        operands = ", ".join(f"%h{buffer}=%{buffer}" for buffer in OUTER)
        self._write(
            f"{prefix}air.herd @{name} {waits} tile (%tx, %ty) in (%nx=%{name}x, %ny=%{name}y) "
            f"args({operands}) : {', '.join(TYPES[buffer] for buffer in OUTER)} {{"
        )
        self._write("%zero = arith.constant 0 : i32")
        for buffer in "pq":
            self._write(f"%h{buffer} = memref.alloc() : {TYPES[buffer]}")
        first = len(self.nodes)
        for phase in range(self.random.choice([1, 1, 2, 3])):
            if phase:
                self._write("gpu.barrier")
                herd.phase = phase
                for fence in herd.fences.values():
                    fence.update(self.nodes[first:])
            self._steps(herd, self.random.randint(1, 6))
        self._write("}")
        if token:
            end = Node(after={*self.nodes[first:], *before[None], *self.segment.fences[None]})
            self.nodes.append(end)
            self.segment.tokens.append((token, {None: end}))

    def _steps(self, scope, count):
        for _ in range(count):
            kinds = [self._dma, self._dma, self._put, self._wait] + [self._get] * 3 * bool(self._unread)
            kinds += [self._fill, self._signal, self._signal] * (scope is not self.segment)
            kind = self.random.choice(kinds)
            alone = kind in (self._put, self._get) or (kind == self._dma and self.random.random() < 0.7)
            kind(scope, [self.random.choice(scope.cores)] if alone else scope.cores)

    def _dependencies(self, scope, cores, is_async):
        """The text of an op's result and of its waits, its token, and what each core then waits for."""
        if not is_async:
            return "", "", [""], {core: set() for core in cores}
        chosen = [entry for entry in scope.tokens if self.random.random() < self.care]
        token = f"%token{next(self._names)}"
        waits = f"async [{', '.join(name for name, _ in chosen)}]" if chosen else "async"
        before = {core: {nodes[core] for _, nodes in chosen if core in nodes} for core in cores}
        return f"{token} = ", waits, [token], before

    def _region(self, scope, buffer, count, cores):
        """The text of a strided region, and the elements that it has on each core."""
        rows = self.random.choice([size for size in (1, 2) if count % size == 0])
        while True:
            sizes, strides = (rows, count // rows), (self.random.choice([4, 5, 8]), self.random.randint(1, 3))
            start, shift = self.random.randrange(LENGTH), self.random.choice([0, 1, 1, 4]) * (len(cores) > 1)
            steps = [i * strides[0] + j * strides[1] for i in range(sizes[0]) for j in range(sizes[1])]
            if start + shift * (len(cores) - 1) + max(steps) < LENGTH:
                break
        name = f"%{'h' * (scope is not self.segment)}{buffer}"
        offsets = f"{'%tx' if shift else 0}, {start}, 0, 0"
        text = f"{name}[{offsets}] [1, 1, {sizes[0]}, {sizes[1]}] [{shift}, 1, {strides[0]}, {strides[1]}]"
        return text, {core: frozenset(start + shift * (core or 0) + step for step in steps) for core in cores}

    def _op(self, scope, cores, text, accesses, is_async=None):
        """Write an op, under a branch if only one core does it. Returns each core's last node of it."""
        is_async = self.random.random() < self.asynchrony if is_async is None else is_async
        prefix, waits, (token,), before = self._dependencies(scope, cores, is_async)
        line = prefix + text.replace("WAITS", waits)
        if cores != scope.cores:
            number = next(self._names)
            self._write(f"%core{number} = arith.constant {cores[0]} : index")
            self._write(f"%mine{number} = arith.cmpi eq, %tx, %core{number} : index")
            if token:
                self._write(f"%none{number} = air.wait_all async")
                line = (
                    f"{token} = scf.if %mine{number} -> !air.async.token {{ {line.replace(token, '%inner', 1)} "
                    f"scf.yield %inner : !air.async.token }} else {{ scf.yield %none{number} : !air.async.token }}"
                )
            else:
                line = f"scf.if %mine{number} {{ {line} }}"
        self._write(line)
        last = {}
        for core in cores:
            for buffer, elements, writes in accesses:
                owner = (buffer, scope, core) if buffer in "pq" else buffer
                herd = None if scope is self.segment else scope
                node = Node(len(self.lines), owner, elements[core], writes, is_async, core, herd, scope.phase)
                node.after = before[core] | scope.fences[core]
                if core in last:
                    node.after.add(last[core])
                self._follow_synchronous_accesses(node)
                self.nodes.append(node)
                last[core] = node
            # A core runs in order, but hands a put over and goes on.
            if core is not None and not is_async and last[core].writes:
                scope.fences[core].add(last[core])
        if token:
            scope.tokens.append((token, last))
        return last

    def _follow_synchronous_accesses(self, node):
        for earlier in self.nodes:
            inside_async = (
                earlier.herd is not None and earlier.herd.is_async and earlier.herd is not node.herd
            )
            side_by_side = earlier.herd is node.herd and earlier.core != node.core
            if conflict(earlier, node) and not (earlier.is_async or inside_async or side_by_side):
                node.after.add(earlier)

    def _dma(self, scope, cores):
        pairs = (
            ["xs", "xt", "sy", "ty"]
            if scope is self.segment
            else ["xp", "sp", "sq", "tq", "ps", "qs", "qt", "py"]
        )
        source, target = self.random.choice(pairs)
        count = self.random.choice([1, 2, 4])
        (read, from_), (written, to) = (self._region(scope, name, count, cores) for name in (source, target))
        text = f"air.dma_memcpy_nd WAITS ({written}, {read}) : ({TYPES[target]}, {TYPES[source]})"
        self._op(scope, cores, text, [(source, from_, False), (target, to, True)])

    def _fill(self, scope, cores):
        buffer, is_async = self.random.choice("pq"), self.random.random() < self.asynchrony
        text = f"linalg.fill ins(%zero : i32) outs(%h{buffer} : {TYPES[buffer]})"
        everything = dict.fromkeys(cores, frozenset(range(LENGTH)))
        self._op(
            scope,
            cores,
            f"air.execute WAITS {{ {text} }}" if is_async else text,
            [(buffer, everything, True)],
            is_async,
        )
        self.lines[-1] = self.lines[-1].replace("air.execute async", "air.execute")

    def _wait(self, scope, cores):
        if scope.tokens:
            name, nodes = self.random.choice(scope.tokens)
            self._write(f"air.wait_all [{name}]")
            for core, node in nodes.items():
                scope.fences[core].add(node)

    def _put(self, scope, cores, gets=None):
        buffer, channel = (
            self.random.choice("xst" if scope is self.segment else "pq"),
            f"c{len(self.channels)}",
        )
        self.channels.append(channel)
        gets = gets or self.random.choice([1, 1, 2])
        region, elements = self._region(scope, buffer, 2 * gets, cores)
        text = f"air.channel.put WAITS @{channel}[] ({region}) : ({TYPES[buffer]})"
        (put,) = self._op(scope, cores, text, [(buffer, elements, False)]).values()
        self._unread.append((channel, put, gets))

    def _get(self, scope, cores):
        channel, put, gets = self._unread.pop()
        previous = set()
        for left in reversed(range(gets)):
            buffer = self.random.choice("st" if scope is self.segment else "pq")
            region, elements = self._region(scope, buffer, 2, cores)
            text = f"air.channel.get WAITS @{channel}[] ({region}) : ({TYPES[buffer]})"
            (get,) = self._op(scope, cores, text, [(buffer, elements, True)]).values()
            # Part of a put shows only that the put has begun.
            get.after |= previous | (put.after if left else {put})
            previous = {get}

    def _signal(self, scope, cores):
        self._put(scope, [self.random.choice(cores)], gets=1)
        self._get(scope, [self.random.choice(cores)])


def conflict(a, b):
    return a.buffer == b.buffer and (a.writes or b.writes) and bool(a.elements & b.elements)


def races(program):
    """The pairs of lines with accesses that conflict, and that nothing puts in order."""
    before = {}
    for node in program.nodes:
        before[node] = node.after.union(*(before[earlier] for earlier in node.after))
    pairs = itertools.combinations(program.nodes, 2)
    return {frozenset((a.line, b.line)) for a, b in pairs if conflict(a, b) and a not in before[b]}
