"""Breaks each bundled example in every way of four kinds, and checks that no breakage goes unexplained.

A breakage is *diagnosed* if the run gives an error or a warning of a kind that fits it, at a line of the example.
Moving valid data to the wrong place breaks no rule, so there the `mismatch` has to name the transfer that wrote
the first wrong element, or say that none did. A host that checks a copy of its own is told how to ask.
A breakage is *harmless* if the example's own check still passes.
Anything else fails the test: a wrong output without such a finding, a refusal, or a fault inside herdsim.
"""

import functools
import itertools

import pytest

from herdsim import launcher
from herdsim.compiler.ir.attributes import Number
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import INDEX
from herdsim.session import Session
from herdsim.sources import module_of

SMALL = {
    "gemm": "--m 32 --n 32 --k 64 --tile-m 16 --tile-n 16 --tile-k 16 --panel-k 32 --herd-m 2 --herd-n 2",
    "tiled_copy": "--rows 16 --columns 32 --tile-rows 8 --tile-columns 16",
    "transpose": "--rows 32 --columns 16 --tile 8",
    "channel_pipeline": "--chunks 3 --chunk 128",
    "broadcast": "--rows-per-core 2 --columns 64",
    "cascade_reduction": "--columns 64",
}
OWN_CHECK = {"transformer_block"}
TRANSFERS = ("air.dma_memcpy_nd", "air.channel.put", "air.channel.get")


def named(module, *names):
    return [op for op in module.walk() if op.name in names]


def drop_a_put(module):
    def drop(put):
        # Whatever waited for its token now waits for what it waited for.
        types = [result.type for result in put.results]
        stand_in = Op(
            "air.wait_all", {"dependencies": put.group("dependencies")}, types, location=put.location
        )
        for op in module.walk() if types else ():
            op.operands = [stand_in.result if value is put.result else value for value in op.operands]
        put.insert_before(*[stand_in] * len(types))
        put.detach()

    return [functools.partial(drop, put) for put in named(module, "air.channel.put")]


def swap_two_gets(module):
    """Two gets, or two DMAs, trade what they take. That keeps every value in scope, wherever they stand."""

    def swap_channels(a, b):
        a.attributes["chan_name"], b.attributes["chan_name"] = (
            b.attributes["chan_name"],
            a.attributes["chan_name"],
        )

    def swap_places(a, b):
        a.detach()
        b.insert_after(a)

    gets = itertools.combinations(named(module, "air.channel.get"), 2)
    changes = [
        functools.partial(swap_channels, a, b) for a, b in gets if a.attr("chan_name") != b.attr("chan_name")
    ]
    for a, b in itertools.pairwise(named(module, "air.dma_memcpy_nd", "air.channel.get")):
        if a.parent is b.parent and not a.results:
            changes.append(functools.partial(swap_places, a, b))
    return changes


def shift_an_offset(module):
    def shift(op, group, position):
        offsets = op.mixed(group)
        if isinstance(offsets[position], int):
            offsets[position] += 2
        else:
            two = Op("arith.constant", (), [INDEX], {"value": Number(2, INDEX)}, location=op.location)
            shifted = Op("arith.addi", [offsets[position], two.result], [INDEX], location=op.location)
            op.insert_before(two, shifted)
            offsets[position] = shifted.result
        op.set_group(group, offsets)

    return [
        functools.partial(shift, op, f"{side}_offsets", position)
        for op in named(module, *TRANSFERS)
        for side in ("src", "dst")
        for position in range(len(op.attr(f"static_{side}_offsets", ())))[-2:]
    ]


def drop_a_token(module):
    def drop(op, token):
        op.set_group("dependencies", [other for other in op.group("dependencies") if other is not token])

    ops = named(module, *TRANSFERS, "air.herd", "air.segment", "air.execute", "air.wait_all")
    return [functools.partial(drop, op, token) for op in ops for token in op.group("dependencies")]


FITTING = {
    drop_a_put: {"deadlock", "stranded-data"},
    swap_two_gets: {
        "deadlock",
        "stranded-data",
        "out-of-bounds",
        "uninitialized-read",
        "invalid",
        "mismatch",
    },
    shift_an_offset: {"out-of-bounds", "race", "uninitialized-read", "mismatch"},
    drop_a_token: {"race"},
}


class NothingLeftToBreak(BaseException):
    pass


class Breaking(Session):
    """Makes one change to the first module that the example compiles."""

    change = None

    def compile(self, source, **options):
        module = module_of(source)
        if self.change is not None:
            module, (kind, number), self.change = module.clone(), self.change, None
            changes = kind(module)
            if number == len(changes):
                raise NothingLeftToBreak
            changes[number]()
        return super().compile(module, **options)


def mutants(name, kind):
    for number in itertools.count():
        session = Breaking()
        session.change = kind, number
        try:
            launcher.execute(session, name, SMALL.get(name, "").split())
        except NothingLeftToBreak:
            return
        yield [diagnostic for diagnostic in session.diagnostics if diagnostic.severity != "note"]


@functools.cache
def outcomes(name, kind):
    return list(mutants(name, kind))


@pytest.mark.parametrize("kind", FITTING, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("name", launcher.example_names())
def test_each_breakage_is_diagnosed_or_harmless(name, kind):
    for number, found in enumerate(outcomes(name, kind)):
        shown = f"breakage {number}:\n" + "\n".join(map(str, found))
        # What the breakage leads to may be reported too, but one finding has to fit it.
        assert not found or FITTING[kind].intersection(diagnostic.code for diagnostic in found), shown
        for diagnostic in found:
            assert diagnostic.code not in ("unsupported", "script", "input"), shown
            assert diagnostic.file.endswith((f"{name}.py", f"{name}.cc")) and diagnostic.line, shown
            if diagnostic.code == "mismatch" and name in OWN_CHECK:
                assert "--explain" in diagnostic.hint, shown
            elif diagnostic.code == "mismatch":
                assert (
                    "wrote it last" in diagnostic.message or "no transfer wrote it" in diagnostic.message
                ), shown


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (drop_a_put, "channel_pipeline"),
        (swap_two_gets, "channel_pipeline"),
        (shift_an_offset, "gemm"),
        (drop_a_token, "async_tokens"),
    ],
)
def test_where_every_op_matters_no_breakage_is_harmless(kind, name):
    assert len(outcomes(name, kind)) >= 4
    assert all(outcomes(name, kind))
