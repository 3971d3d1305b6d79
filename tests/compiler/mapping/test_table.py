"""A Design that is built by hand, as a second front end builds one, and the verifier."""

import pytest

from herdsim.compiler.mapping.design import Channel, Design, Pin
from herdsim.compiler.mapping.table import STATED_PASSES, map_design
from herdsim.compiler.mapping.verifier import verify
from herdsim.simulator.device.load import load_device
from herdsim.simulator.diagnostics import UNKNOWN
from herdsim.simulator.program.model import (
    Alloc,
    Buffer,
    Configuration,
    Herd,
    Home,
    Parameter,
    Program,
    Transfer,
    View,
    walk,
)


def design_with_pins(*pins):
    """L3 to L2 to L1, with a pin for each of the four ends. The L2 buffer is pinned to column 2."""
    design = Design(Program("main", load_device("npu1"), (), (), [], [], UNKNOWN), 4)
    views = []
    for level in ("L3", "L2", "L1"):
        number, register = design.declare(Buffer(level, level, "i32", (16,), 64, UNKNOWN))
        views.append(View(register, (number,), "i32", 0, (), (16,), (1,)))
    design.program.arguments = (Parameter(views[0].register, "i32", 0),)
    design.channels = {name: Channel(name, (), ()) for name in ("down", "on")}
    ends = [(True, "down", 0), (False, "down", 1), (True, "on", 1), (False, "on", 2)]
    transfers = [Transfer(put, channel, False, (), views[number], UNKNOWN) for put, channel, number in ends]
    herd = Herd("worker", (), (), [Alloc(views[2].register, 2), transfers[3]], UNKNOWN, cores=((3, 4),))
    design.program.body.append(Configuration([Alloc(views[1].register, 1), *transfers[:3], herd], UNKNOWN))
    design.pins = {1: Pin(2), **dict(zip(transfers, pins, strict=False))}
    return design


def ports(design):
    program = map_design(design, STATED_PASSES)
    verify(design, complete=True)
    routes = (entry.routes[0] for entry in walk(program.body) if isinstance(entry, Transfer))
    return [(route.port.tile, route.port.number) for route in routes]


def test_given_tiles_and_channels_are_kept():
    design = design_with_pins(Pin(1, channel=1), Pin(channel=5), Pin(channel=3), Pin(channel=1))
    assert ports(design) == [((1, 0), 1), ((2, 1), 5), ((2, 1), 3), ((3, 4), 1)]


def test_what_is_not_given_is_chosen():
    assert ports(design_with_pins()) == [((0, 0), 0), ((2, 1), 0), ((2, 1), 0), ((3, 4), 0)]


def test_an_l1_buffer_may_lie_on_a_given_neighbour():
    design = design_with_pins()
    design.pins[2] = Pin(3, 5)
    ports(design)
    assert design.buffers[2].homes == (Home((3, 5), 0, 64),)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda design, body: body.pop(0), "uses b1, which nothing has set"),
        (lambda design, body: design.channels.pop("on"), "not declared"),
        (lambda design, body: setattr(body[-1], "cores", ((3, 1),)), "and the cores"),
        (lambda design, body: setattr(design.buffers[1], "homes", ()), "has no address"),
        (lambda design, body: setattr(design.buffers[2], "copies", 2000), "ends past the memory"),
        (lambda design, body: setattr(design.buffers[2], "homes", design.buffers[1].homes), "overlap"),
        (lambda design, body: setattr(body[1], "routes", body[2].routes), "the wrong way"),
        (lambda design, body: setattr(design.program.body[0], "streams", ()), "does not exist"),
    ],
)
def test_the_verifier_finds_a_spoilt_design(spoil, words):
    design = design_with_pins()
    ports(design)
    spoil(design, design.program.body[0].body)
    with pytest.raises(AssertionError, match=words):
        verify(design, complete=True)
