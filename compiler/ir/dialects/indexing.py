"""What the linalg ops and `vector.contract` share: loops that index each operand through a map."""

from collections.abc import Sequence

from herdsim.compiler.ir.affine import AffineMap
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.literals import format_dictionary
from herdsim.compiler.ir.ops import Op, Value
from herdsim.compiler.ir.rules import Malformed, describe, require
from herdsim.compiler.ir.syntax import Reader
from herdsim.compiler.ir.types import DYNAMIC, ShapedType
from herdsim.simulator.program.expr import Expr


def shape_of(value: Value) -> tuple[int, ...]:
    return value.type.shape if isinstance(value.type, ShapedType) else ()


def agree(values: Sequence[Value], subscripts: Sequence[Sequence[Expr]]) -> None:
    """Each operand has a subscript for each dimension, and those that share a loop have one size."""
    seen: dict[Expr, tuple[int, Value]] = {}
    for value, loops in zip(values, subscripts, strict=True):
        shape = shape_of(value)
        if len(shape) != len(loops):
            raise Malformed(f"needs {len(loops)} dimension(s) in {describe(value)}, which is {value.type}")
        for loop, size in zip(loops, shape, strict=True):
            if isinstance(loop, str) and size != DYNAMIC:
                known, other = seen.setdefault(loop, (size, value))
                if known != size:
                    raise Malformed(
                        f"has one loop over {known} elements of {describe(other)} ({other.type}) "
                        f"and over {size} of {describe(value)} ({value.type})"
                    )


def mapped(op: Op, values: Sequence[Value]) -> None:
    """The op's `indexing_maps` fit its operands and its `iterator_types`."""
    maps: tuple[AffineMap, ...] = op.attributes["indexing_maps"]
    require(len(maps) == len(values), f"has {len(maps)} indexing map(s) for {len(values)} operand(s)")
    iterators = op.attr("iterator_types")
    loops = len(iterators) if iterators is not None else maps[0].dims
    require(
        all(map.dims == loops for map in maps), f"has {loops} loop(s), so each map needs as many dimensions"
    )
    require(not any(map.symbols for map in maps), "cannot have symbols in its indexing maps")
    require(
        set(iterators or ()) <= {"parallel", "reduction"},
        "has iterator types other than parallel and reduction",
    )
    agree(values, [map.results for map in maps])


def name_iterators(op: Op, enum: str = "linalg.iterator_type") -> None:
    """The custom form writes iterator types as strings."""
    kinds = op.attributes.get("iterator_types")
    if isinstance(kinds, tuple):
        op.attributes["iterator_types"] = tuple(Enum(enum, k) if isinstance(k, str) else k for k in kinds)


def parse_traits(reader: Reader, op: Op, *_: object) -> None:
    traits = reader.attribute()
    if not isinstance(traits, dict):
        raise reader.reject("expected a dictionary with indexing_maps and iterator_types")
    op.attributes.update(traits)


def format_traits(op: Op, names: Sequence[str]) -> str:
    traits = {name: op.attributes[name] for name in names if name in op.attributes}
    return format_dictionary(traits | {"iterator_types": op.attr("iterator_types")})
