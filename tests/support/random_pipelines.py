"""Random AIR programs that are mostly one long loop: tiles go from L3 to the cores and back, by many ways.

Some have a flaw that shows only late, and some have trips that are not all alike.
"""

import random

from support.air_text import (
    add,
    alloc,
    dealloc,
    dma,
    function,
    get,
    herd,
    i32,
    l1,
    l2,
    launch,
    loop,
    put,
    segment,
)
from support.devices import round_device
from support.random_loops import pick

DESIGNS = {
    "trips": range(24, 90),
    "cores": [1, 1, 2, 3],
    "width": [8, 8, 100],
    "adds": [1, 1, 6],
    "inner": [1, 1, 1, 3, 14],
    "points": [None, None, None, 2, 9],
    "way_in": ["dma", "whole", "each", "ring", "blocks", "resident", "shared", "tokens"],
    "way_out": ["dma", "whole", "each", "ring", "resident"],
    "branch": [None] * 5 + ["odd", "third", "first", "late", "growing"],
    "frees": [True, True, False],
    "stages": [1, 1, 2],
    "relaunched": [False] * 5 + [True],
    "flaw": [None] * 8 + ["short", "long", "outside", "overlap", "freed"],
    "crowded": [False, False, False, True],
}
DEVICES = {
    "streams": {"hop_cycles": [0, 4], "lock_cycles": [0, 3]},
    "control": {"push_cycles": [0, 90], "read_start_cycles": [0, 50], "wait_cycles": [0, 77]},
    "dram": {"read_bytes_per_cycle": [1000, 1000, 7.3, 3]},
    "shim": {"max_length": [2**31, 2**31, 2048], "max_iterations": [1, 64]},
    "core": {"ops_per_cycle": [[], [("linalg.add", {"i32": 0.7})]]},
}
_BRANCHES = {
    "odd": "%v = arith.remui %i, %c2 : index\n%if = arith.cmpi eq, %v, %c1 : index\n",
    "third": "%v = arith.remui %i, %c3 : index\n%if = arith.cmpi eq, %v, %c0 : index\n",
    "first": "%if = arith.cmpi eq, %i, %c0 : index\n",
    "late": "%if = arith.cmpi sge, %i, %c19 : index\n",
    "growing": "%v = arith.muli %i, %i : index\n%w = arith.divui %v, %c97 : index\n"
    "%u = arith.remui %w, %c2 : index\n%if = arith.cmpi eq, %u, %c0 : index\n",
}


def random_device(rng):
    fields = pick(rng, DEVICES)
    return round_device(**fields | {"core": {"ops_per_cycle": dict(fields["core"]["ops_per_cycle"])}})


def _token_loop(variable, trips, transfer):
    """Each trip waits for the token of the one before."""
    name, rest = transfer.split(" ", 1)
    return (
        f"%start{variable} = air.wait_all async\n"
        f"%end{variable} = scf.for %{variable} = %c0 to %c{trips} step %c1 iter_args(%last = %start{variable})"
        f" -> (!air.async.token) {{\n%next = {name} async [%last] {rest}scf.yield %next : !air.async.token\n}}\n"
    )


class Pipeline:
    """The parts of one program, which each way in and out adds to: the launch's, the segment's and a core's trip."""

    def __init__(self, trips, cores, width, inner, points, flaw, **others):
        self.trips, self.cores, self.width, self.inner, self.points, self.flaw = (
            trips,
            cores,
            width,
            inner,
            points,
            flaw,
        )
        self.others, self.tiles, self.tile = others, trips * inner, l1(width)
        self.length = self.tiles * width
        self.host = i32((points or 1) * cores * self.length)
        self.operands = {"a": self.host, "b": self.host} | ({"point": "index"} if points else {})
        self.given = dict(self.operands)
        self.on_host = self.before = self.after = ""

    def window(self, name, core, size, *counted):
        """`size` elements of a core's share of L3, moved on by each counter and its stride."""
        places = [
            ("%point" if self.points else 0, self.cores * self.length),
            (core, self.length),
            *counted,
            (0, 1),
        ]
        offsets, strides = (", ".join(map(str, column)) for column in zip(*places, strict=True))
        return f"%{name}[{offsets}] [{'1, ' * (len(places) - 1)}{size}] [{strides}]"

    def own_tile(self, name, extra=0):
        return self.window(
            name, "%x", self.width, ("%i", self.inner * self.width + extra), ("%j", self.width)
        )

    def feed(self, way):
        """The ops with which a core gets `%p`."""
        width, tiles, tile = self.width, self.tiles, self.tile
        if way == "dma":
            return dma("%p", tile, self.own_tile("a", width * (self.flaw == "outside")), self.host)
        sent = tiles + {"short": -1, "long": 1}.get(self.flaw, 0)
        if way == "shared":
            self.given["all"] = whole = l2(self.cores * self.length)
            self.before += alloc("all", whole)
            self.before += dma("%all", whole, self.window("a", 0, self.cores * self.length), self.host)
            strides = f"{self.length}, {self.inner * width}, {width}, 1"
            return dma("%p", tile, f"%all[%x, %i, %j, 0] [1, 1, 1, {width}] [{strides}]", whole)
        for x in range(self.cores):
            first = f"{'in' if way in ('whole', 'each') else 'down'}[%c{x}]"
            if way == "each":
                self.on_host += loop(
                    "t", sent, put(first, self.window("a", x, width, ("%t", width)), self.host)
                )
            else:
                self.on_host += put(first, self.window("a", x, min(sent, tiles) * width), self.host)
            count = {"ring": 1, "blocks": self.inner}.get(way, tiles)
            stage, name = l2(count * width), f"s{x}"
            fill = alloc(name, stage) + get(first, f"%{name}", stage)
            send = put(f"in[%c{x}]", f"%{name}[%k{x}, 0] [1, {width}] [{width}, 1]", stage)
            if way == "ring":
                self.before += loop(
                    "t", sent, fill + put(f"in[%c{x}]", f"%{name}", stage) + dealloc(name, stage)
                )
            elif way == "blocks":
                self.before += loop("t", self.trips, fill + loop(f"k{x}", count, send) + dealloc(name, stage))
            elif way in ("resident", "tokens"):
                self.before += fill + (loop if way == "resident" else _token_loop)(f"k{x}", sent, send)
        return get("in[%x]", "%p", tile)

    def drain(self, way):
        """The ops with which a core hands `%q` on."""
        width, tiles, tile = self.width, self.tiles, self.tile
        if way == "dma":
            return dma(self.own_tile("b", -4 * (self.flaw == "overlap")), self.host, "%q", tile)
        for x in range(self.cores):
            last = f"{'out' if way in ('whole', 'each') else 'up'}[%c{x}]"
            if way == "each":
                self.on_host += loop(
                    "t", tiles, get(last, self.window("b", x, width, ("%t", width)), self.host)
                )
            else:
                self.on_host += get(last, self.window("b", x, self.length), self.host)
            stage, name = l2(width if way == "ring" else self.length), f"r{x}"
            send = put(last, f"%{name}", stage) + dealloc(name, stage)
            if way == "ring":
                self.after += loop(
                    "t", tiles, alloc(name, stage) + get(f"out[%c{x}]", f"%{name}", stage) + send
                )
            elif way == "resident":
                gather = get(f"out[%c{x}]", f"%{name}[%t, 0] [1, {width}] [{width}, 1]", stage)
                self.after += alloc(name, stage) + loop("t", tiles, gather) + send
        return put("out[%x]", "%q", tile)

    def herd(self, name, load, store, adds, branch, frees, relaunched):
        tile, work = self.tile, add("q", "p", "p", self.tile) + add("q", "q", "p", self.tile) * (adds - 1)
        if branch:
            work += f"{_BRANCHES[branch]}scf.if %if {{\n{add('q', 'q', 'q', tile)}}}\n"
        early = dealloc("p", tile) * (self.flaw == "freed")
        frees = (dealloc("p", tile) * (not early) + dealloc("q", tile)) * frees
        trip = loop(
            "j", self.inner, alloc("p", tile) + alloc("q", tile) + load + early + work + store + frees
        )
        if relaunched:
            return loop("i", self.trips, herd(trip, (self.cores, 1), name, i="index", **self.given))
        return herd(loop("i", self.trips, trip), (self.cores, 1), name, **self.given)

    def text(self, way_in, way_out, stages, crowded, **code):
        load, store = self.feed(way_in), self.drain(way_out)
        # With two more inputs, a core has more streams than DMA channels.
        for name in "mn" * crowded:
            self.before += alloc(f"all{name}", l2(self.width))
            self.before += dma(f"%all{name}", l2(self.width), self.window("a", 0, self.width), self.host)
            self.given[f"all{name}"] = l2(self.width)
            load += alloc(name, self.tile) + dma(f"%{name}", self.tile, f"%all{name}", l2(self.width))
            load += add(name, name, name, self.tile) + dealloc(name, self.tile)
        if stages == 1:
            herds = self.herd("only", load, store, **code)
        else:
            herds = self.herd("first", load, put("on[%x]", "%q", self.tile), **code)
            herds += self.herd("second", get("on[%x]", "%p", self.tile), store, **code | {"adds": 2})
        body = self.on_host + segment(self.before + herds + self.after, **self.operands)
        names = (name for name in ("in", "out", "down", "up", "on") if f"@{name}[" in body)
        channels = "".join(f"air.channel @{name} [{self.cores}]\n" for name in names)
        return function(
            launch(body, self.points, a=self.host, b=self.host), channels, a=self.host, b=self.host
        )


def pipeline(**design):
    """The text of a program. What is not given is the first choice in DESIGNS."""
    parts = Pipeline(**{name: choices[0] for name, choices in DESIGNS.items()} | design)
    return parts.text(**parts.others)


def random_design(seed):
    rng = random.Random(seed)
    design = pick(rng, DESIGNS)
    # The plain run has to be quick, and what stays in L2 has to fit.
    design["trips"] = max(
        3, design["trips"] * 2 // (design["inner"] + 1) // (1 + (design["points"] or 0) // 4)
    )
    if {design["way_in"], design["way_out"]} & {"resident", "shared", "tokens"}:
        design["width"] = 8
    return design, random_device(rng), rng.choice([[], [], ["double-buffer"], ["overlap"]])
