"""The `vector` dialect."""

from __future__ import annotations

from herdsim.compiler.frontend.builders.arguments import enumeration, enumerations, keywords
from herdsim.compiler.frontend.builders.dialects.arith import FASTMATH
from herdsim.compiler.frontend.builders.errors import misuse
from herdsim.compiler.frontend.builders.opview import Dialect
from herdsim.compiler.ir.attributes import Enum
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.types import Type, VectorType

CombiningKind = keywords(
    "CombiningKind", "ADD MUL MINUI MINSI MINNUMF MAXUI MAXSI MAXNUMF AND OR XOR MINIMUMF MAXIMUMF"
)
IteratorType = keywords("IteratorType", "parallel reduction")
PrintPunctuation = keywords("PrintPunctuation", "NoPunctuation NewLine Comma Open Close")


def _extracted(op: Op) -> list[Type]:
    source, depth = op.operands[0].type, len(op.attr("static_position"))
    if depth > source.rank:
        raise misuse(f"vector.extract has {depth} positions, but {source} has rank {source.rank}")
    return [VectorType(source.shape[depth:], source.element) if depth < source.rank else source.element]


def _with_last(vector: VectorType, numerator: int, denominator: int = 1) -> Type:
    *outer, last = vector.shape or (1,)
    return VectorType((*outer, last * numerator // denominator), vector.element)


def _shuffled(op: Op) -> list[Type]:
    source = op.operands[0].type
    return [VectorType((len(op.attr("mask")), *source.shape[1:]), source.element)]


_ALIGNED = "alignment:int?"

DIALECT = Dialect(
    "vector",
    f"""
bitcast BitCastOp result:type source:vector
broadcast BroadcastOp vector:type source
compressstore CompressStoreOp base:memref indices:indices mask valueToStore {_ALIGNED}
constant_mask ConstantMaskOp result:type mask_dim_sizes:dense
contract ContractionOp result:type lhs:vector rhs:vector acc indexing_maps:maps
    iterator_types:iterators kind:kind?
create_mask CreateMaskOp result:type operands_:indices
deinterleave DeinterleaveOp source:vector -> halves
expandload ExpandLoadOp result:type base:memref indices:indices mask pass_thru {_ALIGNED}
extract ExtractOp source:vector dynamic_position:indices static_position:dense -> extracted
extract_strided_slice ExtractStridedSliceOp result:type source:vector offsets:ints sizes:ints strides:ints
fma FMAOp lhs:vector rhs:vector acc:vector -> first
from_elements FromElementsOp dest:type elements:values
gather GatherOp result:type base:shaped offsets:indices indices mask pass_thru {_ALIGNED}
insert InsertOp valueToStore dest:vector dynamic_position:indices static_position:dense -> second
insert_strided_slice InsertStridedSliceOp valueToStore:vector dest:vector offsets:ints strides:ints -> second
interleave InterleaveOp lhs:vector rhs:vector -> doubled
load LoadOp result:type base:memref indices:indices nontemporal:bool? {_ALIGNED}
mask MaskOp results_:types mask passthru? maskRegion:region
maskedload MaskedLoadOp result:type base:memref indices:indices mask pass_thru {_ALIGNED}
maskedstore MaskedStoreOp base:memref indices:indices mask valueToStore {_ALIGNED}
multi_reduction MultiDimReductionOp kind:kind source:vector acc reduction_dims:dense -> second
outerproduct OuterProductOp result:type lhs:vector rhs acc? kind:kind?
print PrintOp source? punctuation:punctuation? stringLiteral:string?
reduction ReductionOp dest:type kind:kind vector:vector acc? fastmath:fastmath?
scan ScanOp kind:kind source:vector initial_value reduction_dim:int inclusive:bool -> each
scatter ScatterOp result:maybe_type base:shaped offsets:indices indices mask valueToStore {_ALIGNED}
shape_cast ShapeCastOp result:type source:vector
shuffle ShuffleOp v1:vector v2:vector mask:dense -> shuffled
step StepOp result:type
store StoreOp valueToStore:vector base:memref indices:indices nontemporal:bool? {_ALIGNED}
to_elements ToElementsOp source:vector -> elements
transfer_read TransferReadOp vector:type base:shaped indices:indices permutation_map:map padding
    in_bounds:bools mask?
transfer_write TransferWriteOp result:maybe_type valueToStore:vector base:shaped indices:indices
    permutation_map:map in_bounds:bools mask?
transpose TransposeOp result:type vector:vector permutation:dense
type_cast TypeCastOp result:type memref:memref
yield YieldOp operands_:values
""",
    attributes={
        **FASTMATH,
        "kind": enumeration(CombiningKind, "vector.kind"),
        "iterators": enumerations(IteratorType, "vector.iterator_type"),
        "punctuation": enumeration(PrintPunctuation, "vector.punctuation"),
    },
    defaults={"kind": Enum("vector.kind", "add")},
    rules={
        "extracted": _extracted,
        "halves": lambda op: [_with_last(op.operands[0].type, 1, 2)] * 2,
        "doubled": lambda op: [_with_last(op.operands[0].type, 2)],
        "shuffled": _shuffled,
        "elements": lambda op: [op.operands[0].type.element] * op.operands[0].type.size,
    },
    names=(CombiningKind, IteratorType, PrintPunctuation),
)
