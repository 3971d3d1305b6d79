"""Random AIR programs without races, each with what it computes when its ops run one by one, in order."""

import itertools
import random
from typing import NamedTuple

import numpy as np

LARGE, TILE = 64, 8
SPACES = {"L3": "", "L2": ", 1", "L1": ", 2"}
INDEX_OPS = {
    "addi": lambda a, b: a + b,
    "muli": lambda a, b: a * b,
    "minui": min,
    "maxsi": max,
    "xori": lambda a, b: a ^ b,
}


class Name(NamedTuple):
    """An SSA value. `kind` is "index", "i32", "token" or a memory level."""

    number: int
    kind: str
    size: int = 0

    @property
    def type(self):
        if self.kind in SPACES:
            return f"memref<{self.size}xi32{SPACES[self.kind]}>"
        return "!air.async.token" if self.kind == "token" else self.kind


class Scope(NamedTuple):
    """`steps` take a dict of values. A core keeps to the tile at `slot` in each buffer of `owned`."""

    names: list
    steps: list
    place: str = "host"
    depth: int = 0
    slot: Name | None = None
    owned: tuple = ()

    def inner(self, *names, **changes):
        return self._replace(
            **{"names": [*self.names, *names], "steps": [], "depth": self.depth + 1, **changes}
        )

    def run(self, values):
        for step in self.steps:
            step(values)

    def of(self, *kinds):
        return [name for name in self.names if name.kind in kinds]


class RandomProgram:
    """With `long_trips`, most loops that are in no other have about as many."""

    def __init__(self, seed, long_trips=0):
        self._long_trips = long_trips
        self.rng, self.lines, self.channels = random.Random(seed), [], []
        self._numbers, self._level = itertools.count(), 0
        self._most_lines = self.rng.choice([60, 100, 200])
        self._async = self.rng.random() < 0.25
        self._arguments = [self.name("L3", LARGE) for _ in range(3)]
        self._scope = Scope(list(self._arguments), [])
        self.block(self._scope)
        parameters = ", ".join(f"{self(name)}: {name.type}" for name in self._arguments)
        self.text = "\n".join(
            [*self.channels, f"func.func @main({parameters}) {{", *self.lines, "return", "}"]
        )

    def expected(self, inputs):
        arrays = [array.copy() for array in inputs]
        with np.errstate(over="ignore"):
            self._scope.run(dict(zip(self._arguments, arrays, strict=True)))
        return arrays

    def __call__(self, *names):
        return ", ".join(f"%v{name.number}_{self._level}" for name in names)

    def name(self, kind, size=0):
        return Name(next(self._numbers), kind, size)

    def define(self, scope, kind, text, compute, size=0):
        name = self.name(kind, size)
        self.lines.append(f"{self(name)} = {text}")
        scope.steps.append(lambda v: v.__setitem__(name, compute(v)))
        return name

    def constant(self, scope, value, kind="index"):
        return self.define(scope, kind, f"arith.constant {value} : {kind}", lambda v: value)

    def binary(self, scope, op, a, b, compute):
        return self.define(
            scope, a.kind, f"arith.{op} {self(a, b)} : {a.kind}", lambda v: compute(v[a], v[b])
        )

    def index(self, scope, limit):
        """An index below `limit`."""
        known = scope.of("index")
        if not known or self.rng.random() < 0.3:
            return self.constant(scope, self.rng.randrange(limit))
        value = self.rng.choice(known)
        if self.rng.random() < 0.4:
            op = self.rng.choice(list(INDEX_OPS))
            value = self.binary(scope, op, value, self.rng.choice(known), INDEX_OPS[op])
        return self.binary(scope, "remui", value, self.constant(scope, limit), lambda a, b: a % b)

    def block(self, scope):
        for _ in range(self.rng.randint(1, 4)):
            if len(self.lines) > self._most_lines:
                return
            choices = {
                "host": [self.launch] * 4 + [self.herd, self.scalar_work, self.dma],
                "launch": [self.segment] * 4 + [self.dma],
                "segment": [self.herd] * 3 + [self.allocate, self.dma] * 2,
                "herd": [self.dma] * 3 + [self.allocate, self.tile_work, self.scalar_work, self.copy],
            }[scope.place]
            nests = [self.loop, self.loop, self.branch] if self.rng.random() < 1.5 / (scope.depth + 1) else []
            self.rng.choice(choices + nests)(scope)

    def tokens(self, scope):
        """The text before and after the name of an op that may be async."""
        if not self._async or self.rng.random() < 0.3:
            return "", "", []
        token, known = self.name("token"), scope.of("token")
        earlier = self.rng.sample(known, min(len(known), self.rng.randint(0, 2)))
        return f"{self(token)} = ", f" async [{self(*earlier)}]", [token]

    def window(self, scope, buffer, count):
        """Some elements of a buffer: their offset, their three lists, and where they are."""
        owned = buffer in scope.owned
        span = TILE if owned else buffer.size
        shapes = [([count], [1]), ([count], [2]), ([2, count // 2], [1, 2]), ([2, count // 2], [16, 1])]
        walks = [(n, s, (np.indices(n).reshape(len(n), -1).T @ s)) for n, s in shapes]
        sizes, strides, walk = self.rng.choice([entry for entry in walks if entry[2].max() < span])
        step = min(strides)
        offset = self.index(scope, (span - 1 - int(walk.max())) // step + 1)
        if owned:
            base = self.binary(
                scope, "muli", scope.slot, self.constant(scope, TILE // step), INDEX_OPS["muli"]
            )
            offset = self.binary(scope, "addi", offset, base, INDEX_OPS["addi"])
        offsets = ", ".join(self(offset) if stride == step else "0" for stride in strides)
        return f"{self(buffer)}[{offsets}] {sizes} {strides}", lambda v: v[offset] * step + walk

    def dma(self, scope, target=None):
        levels = ("L1", "L2", "L3") if scope.place == "herd" else ("L2", "L3")
        whole = target is not None
        writable = [
            b for b in scope.of(*levels) if scope.place != "herd" or b.kind == "L1" or b in scope.owned
        ]
        target = target or self.rng.choice(writable)
        # A buffer that a loop carries may be any other of its level.
        sources = [b for b in scope.of(*levels) if b.kind != target.kind or b in self._arguments]
        source = self.rng.choice([b for b in sources if b != target] or [None])
        if source is None or (source.kind == target.kind and target not in self._arguments):
            return
        count = target.size if whole else self.rng.choice([2, 4, TILE])
        read, sent = self.window(scope, source, count)
        write, taken = (
            (f"{self(target)}[] [] []", lambda v: ...) if whole else self.window(scope, target, count)
        )
        result, waits, token = self.tokens(scope)
        if self.rng.random() < 0.25 and scope.place != "herd":
            self.channels.append(f"air.channel @c{len(self.channels)} []")
            channel = f"@c{len(self.channels) - 1}[]"
            halves = [
                f"air.channel.put {channel} ({read}) : ({source.type})",
                f"{result}air.channel.get{waits} {channel} ({write}) : ({target.type})",
            ]
            self.lines += self.rng.sample(halves, 2)
        else:
            self.lines.append(
                f"{result}air.dma_memcpy_nd{waits} ({write}, {read}) : ({target.type}, {source.type})"
            )
        scope.steps.append(lambda v: v[target].__setitem__(taken(v), v[source][sent(v)]))
        scope.names.extend(token)

    def allocate(self, scope):
        level, size = ("L1", TILE) if scope.place == "herd" else ("L2", LARGE)
        type = Name(0, level, size).type
        buffer = self.define(
            scope, level, f"memref.alloc() : {type}", lambda v: np.zeros(size, np.int32), size
        )
        self.dma(scope, buffer)
        scope.names.append(buffer)

    def copy(self, scope):
        """Fill a tile from a strided view."""
        source, target = self.rng.choice(scope.of("L2", "L3")), self.rng.choice(scope.of("L1"))
        if source in scope.owned:
            return
        at, step, view = self.index(scope, 40), self.rng.randint(1, 3), self.name("view")
        type = f"memref<{TILE}xi32, strided<[{step}], offset: ?>{SPACES[source.kind]}>"
        window = f"{self(source)}[{self(at)}] [{TILE}] [{step}]"
        self.lines.append(f"{self(view)} = memref.subview {window} : {source.type} to {type}")
        self.lines.append(f"memref.copy {self(view, target)} : {type} to {target.type}")
        scope.steps.append(lambda v: np.copyto(v[target], v[source][v[at] :: step][:TILE]))

    def tile_work(self, scope):
        a, b, c = (self.rng.choice(scope.of("L1")) for _ in range(3))
        self.lines.append(f"linalg.add ins({self(a, b)} : {a.type}, {b.type}) outs({self(c)} : {c.type})")
        scope.steps.append(lambda v: np.add(v[a], v[b], out=v[c]))

    def scalar_work(self, scope):
        a, b = (self.rng.choice(scope.of("L1" if scope.place == "herd" else "L3")) for _ in range(2))
        i, j = self.index(scope, a.size), self.index(scope, b.size)
        value = self.define(
            scope, "i32", f"memref.load {self(a)}[{self(i)}] : {a.type}", lambda v: v[a][v[i]]
        )
        other = self.rng.choice([value, *scope.of("i32")])
        total = self.binary(scope, "addi", value, other, lambda x, y: np.int32(x) + np.int32(y))
        self.lines.append(f"memref.store {self(total)}, {self(b)}[{self(j)}] : {b.type}")
        scope.steps.append(lambda v: v[b].__setitem__(v[j], v[total]))
        scope.names.append(total)
        if self.rng.random() < 0.15:
            low = self.binary(scope, "andi", total, self.constant(scope, 7, "i32"), lambda x, y: x & y)
            text = f"arith.index_cast {self(low)} : i32 to index"
            scope.names.append(self.define(scope, "index", text, lambda v: int(v[low])))

    def passable(self, scope):
        """Values for a loop to carry, or for a branch to choose."""
        own = {"herd": "L1", "segment": "L2"}.get(scope.place, "")
        names = scope.of("index", "i32", "token", own)
        return self.rng.sample(names, min(len(names), self.rng.choice([0, 0, 1, 2, 3])))

    def finish(self, scope, models):
        given = [self.rng.choice(scope.of(model.kind)) for model in models]
        types = ", ".join(name.type for name in given)
        self.lines.append(f"scf.yield {self(*given)} : {types}" if given else "")
        return given

    def results(self, models):
        names = [self.name(model.kind, model.size) for model in models]
        types = f" -> ({', '.join(name.type for name in names)})" if names else ""
        return names, f"{self(*names)} = " * bool(names), types

    def loop(self, scope):
        first, step = self.index(scope, 2), self.constant(scope, self.rng.choice([1, 1, 2]))
        long_trips, self._long_trips = self._long_trips, 0
        is_computed = self.rng.random() < 0.3
        last = (
            self.index(scope, 5) if is_computed else self.constant(scope, self.rng.randint(2, 4) + long_trips)
        )
        inits, variable = self.passable(scope), self.name("index")
        (results, assigned, types), args = self.results(inits), self.results(inits)[0]
        pairs = ", ".join(f"{self(arg)} = {self(init)}" for arg, init in zip(args, inits, strict=True))
        if not inits and self.rng.random() < 0.2:
            heading = (
                f"scf.parallel ({self(variable)}) = ({self(first)}) to ({self(last)}) step ({self(step)})"
            )
        else:
            heading = f"{assigned}scf.for {self(variable)} = {self(first)} to {self(last)} step {self(step)}"
        self.lines.append(heading + f" iter_args({pairs}){types}" * bool(inits) + " {")
        # Addresses that are made from a long loop's counter would seldom come round.
        is_hidden = long_trips and self.rng.random() < 0.8
        body = scope.inner(*[variable] * (not is_hidden), *args)
        self.block(body)
        given = self.finish(body, inits)
        self.lines.append("}")
        self._long_trips = long_trips

        def run(v):
            carried = [v.get(init) for init in inits]
            for trip in range(v[first], v[last], v[step]):
                v.update(zip([variable, *args], [trip, *carried], strict=True))
                body.run(v)
                carried = [v.get(name) for name in given]
            v.update(zip(results, carried, strict=True))

        scope.steps.append(run)
        scope.names.extend(results)

    def branch(self, scope):
        a, b, models = self.index(scope, 3), self.index(scope, 3), self.passable(scope)
        test = self.define(scope, "i1", f"arith.cmpi ule, {self(a, b)} : index", lambda v: v[a] <= v[b])
        results, assigned, types = self.results(models)
        arms = []
        for heading in (f"{assigned}scf.if {self(test)}{types} {{", "} else {"):
            self.lines.append(heading)
            self.block(body := scope.inner())
            arms.append((body, self.finish(body, models)))
        self.lines.append("}")

        def run(v):
            body, given = arms[not v[test]]
            body.run(v)
            v.update(zip(results, [v.get(name) for name in given], strict=True))

        scope.steps.append(run)
        scope.names.extend(results)

    def hierarchy(self, scope, op, keyword, shape, place, fill):
        sizes = self(*(self.constant(scope, size) for size in shape)).split(", ")
        given = scope.of("index", "i32", "L2", "L3")
        result, waits, token = self.tokens(scope)
        outer = [self(name) for name in given]
        self._level += 1
        ids = [self.name("index") for _ in shape]
        grid = ", ".join(f"{self(self.name('index'))}={size}" for size in sizes)
        pairs = ", ".join(f"{self(name)}={value}" for name, value in zip(given, outer, strict=True))
        types = ", ".join(name.type for name in given)
        self.lines.append(
            f"{result}{op}{waits} {keyword}({self(*ids)}) in ({grid}) args({pairs}) : {types} {{"
        )
        body = scope.inner(names=[*given, *ids], place=place)
        fill(body, ids)
        self._level -= 1
        self.lines.append("}")

        def run(v):
            for point in itertools.product(*map(range, shape)):
                body.run(v | dict(zip(ids, point, strict=True)))

        scope.steps.append(run)
        scope.names.extend(token)

    def launch(self, scope):
        shape = [self.rng.choice([1, 1, 2, 5]) for _ in range(self.rng.randint(1, 2))]
        self.hierarchy(scope, "air.launch", "", shape, "launch", lambda body, _: self.block(body))

    def segment(self, scope):
        def fill(body, _):
            self.allocate(body)
            self.block(body)

        self.hierarchy(scope, "air.segment @seg", "unroll", [self.rng.choice([1, 1, 2])], "segment", fill)

    def feed(self, scope, shape):
        """Put a tile for each column of a herd. Returns what writes the get."""
        channel, source = f"@c{len(self.channels)}", self.rng.choice(scope.of("L2", "L3"))
        self.channels.append(f"air.channel {channel} [{shape[0]}, 1] {{broadcast_shape = {shape}}}")
        staged = self.define(
            scope, "L2", f"memref.alloc() : {Name(0, 'L2', LARGE).type}", lambda v: v[source].copy(), LARGE
        )
        self.lines.append(
            f"air.dma_memcpy_nd ({self(staged)}[] [] [], {self(source)}[] [] []) : ({staged.type}, {source.type})"
        )
        for x in range(shape[0]):
            index = self(self.constant(scope, x), self.constant(scope, 0))
            self.lines.append(
                f"air.channel.put {channel}[{index}] ({self(staged)}[{x * TILE}] [{TILE}] [1]) : ({staged.type})"
            )

        def receive(body, ids):
            (tile,) = body.of("L1")
            self.lines.append(
                f"air.channel.get {channel}[{self(*ids)}] ({self(tile)}[] [] []) : ({tile.type})"
            )
            body.steps.append(lambda v: np.copyto(v[tile], v[staged].reshape(-1, TILE)[v[ids[0]]]))

        return receive

    def herd(self, scope):
        shape = [self.rng.randint(1, 2), self.rng.randint(1, 2)]
        feed = self.feed(scope, shape) if self.rng.random() < 0.4 else None

        def fill(body, ids):
            column = self.binary(body, "muli", ids[0], self.constant(body, shape[1]), INDEX_OPS["muli"])
            slot = self.binary(body, "addi", column, ids[1], INDEX_OPS["addi"])
            staged = body.of("L2") * self.rng.randint(0, 1)
            body = body._replace(slot=slot, owned=(*staged, *self.rng.sample(self._arguments, 2)))
            self.allocate(body)
            if feed:
                feed(body, ids)
            self.block(body)
            self.dma(body)

        self.hierarchy(scope, f"air.herd @h{self.rng.randrange(3)}", "tile ", shape, "herd", fill)
