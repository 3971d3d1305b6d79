"""Types, attributes, affine maps, values, ops and modules, by the names of MLIR's Python bindings."""

import typing as _typing

import numpy as _numpy

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders import affine_maps as _affine_maps
from herdsim.compiler.frontend.builders import attributes as _attributes
from herdsim.compiler.frontend.builders import structure as _structure
from herdsim.compiler.frontend.builders import types as _types
from herdsim.compiler.frontend.builders.context import Context, Location
from herdsim.compiler.frontend.builders.module import Module, SymbolTable
from herdsim.compiler.frontend.builders.opview import OpView
from herdsim.simulator.diagnostics import HerdsimError


def _take(module: object, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}


__getattr__ = publish(
    globals(),
    # Scripts rely on whatever `import *` happens to give them in MLIR, above all `np`.
    {"np": _numpy, **_take(_typing, "Any Iterable List Optional Sequence Tuple Union")},
    _take(
        _types,
        """Type IndexType NoneType IntegerType FloatType F16Type BF16Type F32Type F64Type FloatTF32Type
        ComplexType ShapedType VectorType RankedTensorType UnrankedTensorType MemRefType UnrankedMemRefType
        FunctionType TupleType OpaqueType""",
    ),
    _take(
        _attributes,
        """Attribute NamedAttribute IntegerAttr BoolAttr FloatAttr StringAttr UnitAttr TypeAttr SymbolRefAttr
        FlatSymbolRefAttr AffineMapAttr IntegerSetAttr StridedLayoutAttr ArrayAttr DictAttr DenseElementsAttr
        DenseIntElementsAttr DenseFPElementsAttr""",
    ),
    _take(
        _affine_maps,
        """AffineExpr AffineConstantExpr AffineDimExpr AffineSymbolExpr AffineBinaryExpr AffineAddExpr
        AffineMulExpr AffineModExpr AffineFloorDivExpr AffineCeilDivExpr AffineMap IntegerSet""",
    ),
    _take(
        _structure,
        """Value OpResult BlockArgument OpOperand OpOperandList Block BlockList Region Operation
        OpAttributeMap InsertionPoint WalkOrder WalkResult""",
    ),
    {kind.__name__: kind for kind in (*_types.SMALL_FLOATS.values(), *_attributes.DENSE_ARRAYS.values())},
    {kind.__name__: kind for kind in (Context, Location, Module, SymbolTable, OpView)},
    {
        "OpResultList": _structure.ValueList,
        "BlockArgumentList": _structure.ValueList,
        "MLIRError": HerdsimError,
    },
)
