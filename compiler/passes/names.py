"""Tells apart the buffers that one line makes several of, in a loop or a list."""

from collections import defaultdict

from herdsim.compiler.ir.ops import Op, Value


def number_namesakes(scope: Op) -> None:
    """`tiles` becomes `tiles[0]`, `tiles[1]` and so on, in the order in which they were made."""
    namesakes: dict[object, list[Value]] = defaultdict(list)
    for op in scope.walk():
        is_buffer = op.name == "memref.alloc" or (op.name == "aie.buffer" and not op.attr("sym_name"))
        if is_buffer and op.result.name and op.location.line:
            namesakes[op.result.name, op.location].append(op.result)
    for values in namesakes.values():
        for number, value in enumerate(values) if len(values) > 1 else ():
            value.name = f"{value.name}[{number}]"
