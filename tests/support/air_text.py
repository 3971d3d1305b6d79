"""Writes small AIR programs as text, without the boilerplate of passing operands down.

A body uses the names of the buffers that it is given, and `%c0` ... `%c64`, which are index constants.
"""

import re
import textwrap


def _constants(body, suffix):
    numbers = sorted({int(number) for number in re.findall(r"%c(\d+)\b", body)})
    lines = "".join(f"%k{number}{suffix} = arith.constant {number} : index\n" for number in numbers)
    return lines + re.sub(r"%c(\d+)\b", rf"%k\1{suffix}", body)


def _scope(heading, operands, body, suffix, sizes=""):
    body = _constants(textwrap.dedent(body), suffix)
    for name in operands:
        body = re.sub(rf"%{name}\b(?!=)", f"%{name}_{suffix}", body)
    given = ", ".join(f"%{name}_{suffix}=%{name}" for name in operands)
    arguments = f" args({given}) : {', '.join(operands.values())}" if operands else ""
    return f"{heading}{sizes}{arguments} {{\n{body}\n}}\n"


def herd(body, shape=(1, 1), name="herd", **operands):
    """Its ids are `%x` and `%y`."""
    return _scope(
        f"air.herd @{name} tile (%x, %y) in (%nx=%c{shape[0]}, %ny=%c{shape[1]})", operands, body, "h"
    )


def segment(body, copies=None, name="seg", **operands):
    """With `copies`, its id is `%copy`."""
    return _scope(
        f"air.segment @{name}",
        operands,
        body,
        "s",
        f" unroll(%copy) in (%copies=%c{copies})" if copies else "",
    )


def launch(body, points=None, **operands):
    """With `points`, its id is `%point`."""
    return _scope(
        "air.launch ", operands, body, "l", f"(%point) in (%points=%c{points})" if points else "() in ()"
    )


def function(body, before="", **arguments):
    parameters = ", ".join(f"%{name}: {type}" for name, type in arguments.items())
    return (
        f"{before}\nfunc.func @main({parameters}) {{\n{_constants(textwrap.dedent(body), 'f')}\nreturn\n}}\n"
    )


def in_herd(body, shape=(1, 1), before="", **arguments):
    """A function that is one herd, with all its arguments."""
    return function(
        launch(segment(herd(body, shape, **arguments), **arguments), **arguments), before, **arguments
    )


def in_segment(body, before="", **arguments):
    return function(launch(segment(body, **arguments), **arguments), before, **arguments)


def dma(destination, destination_type, source, source_type):
    """Each side is a name, with or without its three lists."""
    sides = (side if "[" in side else f"{side}[] [] []" for side in (destination, source))
    return f"air.dma_memcpy_nd ({', '.join(sides)}) : ({destination_type}, {source_type})\n"


def channel_op(kind, channel, side, type):
    channel, side = channel if "[" in channel else f"{channel}[]", side if "[" in side else f"{side}[] [] []"
    return f"air.channel.{kind} @{channel} ({side}) : ({type})\n"


def put(channel, side, type):
    return channel_op("put", channel, side, type)


def get(channel, side, type):
    return channel_op("get", channel, side, type)


def alloc(name, type):
    return f"%{name} = memref.alloc() : {type}\n"


def dealloc(name, type):
    return f"memref.dealloc %{name} : {type}\n"


def loop(variable, trips, body):
    return f"scf.for %{variable} = %c0 to %c{trips} step %c1 {{\n{body}}}\n"


def add(result, a, b, type):
    return f"linalg.add ins(%{a}, %{b} : {type}, {type}) outs(%{result} : {type})\n"


def i32(*shape, space=0):
    return f"memref<{'x'.join(map(str, shape))}xi32{f', {space}' if space else ''}>"


def l1(*shape):
    return i32(*shape, space=2)


def l2(*shape):
    return i32(*shape, space=1)
