"""The words of OpDSL."""

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.opdsl import definition as _definition
from herdsim.compiler.frontend.builders.opdsl import language as _language

_WORDS = """D S TV DimDef SymbolDef TypeVar TensorDef ScalarDef IndexAttrDef UnaryFnAttrDef BinaryFnAttrDef
    TernaryFnAttrDef TypeFnAttrDef UnaryFn BinaryFn TernaryFn TypeFn ReduceFn UnaryFnType BinaryFnType
    TernaryFnType TypeFnType TensorExpression const index"""
_MARKERS = ("ContractionOpInterface", "ConvolutionOpInterface", "FillOpInterface", "Canonicalizer")

__getattr__ = publish(
    globals(),
    {name: getattr(_language, name) for name in _WORDS.split()},
    {name: _language.TypeVar(name) for name in ("T", "U", "V", *_definition.FIXED_TYPES)},
    {name: name for name in _MARKERS},
    {
        "linalg_structured_op": _definition.linalg_structured_op,
        "domain": _definition.domain,
        "implements": _definition.implements,
        "defines": _definition.implements,
    },
)
