"""The record of each op: all that the parser, the printer, the verifier, the passes and the builders know of it.

The records are in `dialects`, whose modules are loaded when one of their ops is first met. An op with no record
can be built, and read and printed in generic form. Whichever stage has to run it will refuse it.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from herdsim.compiler.ir.syntax import Element, Syntax

HIERARCHY = ("air.rank", "air.launch", "air.segment", "air.herd")

# The modules of `dialects` that define each dialect's ops.
_MODULES = {
    **{
        dialect: (dialect,) for dialect in ("affine", "air", "arith", "cf", "func", "memref", "scf", "tensor")
    },
    **dict.fromkeys(("bufferization", "gpu", "iree_gpu"), ("tensor",)),
    **dict.fromkeys(("math", "ub"), ("arith",)),
    "aie": ("aie", "aie_dma"),
    "aiex": ("aiex",),
    "builtin": ("func",),
    "linalg": ("linalg", "linalg_named"),
    "ml_program": ("memref",),
    "vector": ("vector", "vector_memory", "vector_mask"),
}

# Short names, and names that ops once had.
OLD_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    "return": "func.return",
    "call": "func.call",
    "assert": "cf.assert",
    "aiex.runtime_sequence": "aie.runtime_sequence",
    "air.launch_herd": "air.herd",
    "air.partition": "air.segment",
    "air.partition_terminator": "air.segment_terminator",
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "bufferization.to_memref": "bufferization.to_buffer",
    "tensor.pack": "linalg.pack",
    "tensor.unpack": "linalg.unpack",
}


class OpRecord:
    """One op.

    Its rules, which `rules.py` applies:

    - `signature` lists the kinds of its operands and results, as in `memref index* -> any`. `*` is any number,
      and `?` is one or none. An op with several lists of operands names each group, in MLIR's order:
      `source:memref offsets:mixed`. A `mixed` group holds indices, whose constants stand in the attribute
      `static_<name>` with DYNAMIC in the place of each operand. `mixed_integers` may be of any width.
    - `attributes` is like `callee:symbol size?:integers`, and `checks` may take both for granted. Lowering
      has to read each attribute that an op has, but for those that are `harmless`: see `lowering/unread.py`.
    - `blocks` counts its regions, or is None where that varies. `ends_with` is the op that ends them, with `?` if
      the custom form may leave it out. An `isolated` op sees no value from outside.
    - An op with `jumps` has one region, of any number of blocks. An op that ends one of those names `successors`,
      the blocks that may come next. An op that `holds_symbols` is where `lookup` finds functions and globals.

    Its custom form:

    - `syntax` is a format (see `formats.py`), with `own` directives and the type of a `result` that the text
      leaves out. Where no format will do, it is a Syntax.
    - `finish` brings a parsed op, of either form, to the IR's conventions. The op may be malformed.
    - `segments` divides a count of operands, for an op that has groups here but no sizes for them in MLIR.
    - `renamed` takes attributes' names in MLIR to their names here.
    - `has_generic_form` is false where MLIR's generic form needs what the IR does not keep, such as a region.

    `effects` is an Effects, or a function that gives one for an op. `builder` has the arguments of its Python
    builder (see `builders/opview.py`). A capital in `spelling` is a capital in the name of that builder's class.
    """

    def __init__(
        self,
        spelling: str,
        signature: str,
        *checks: Callable[[Any], None],
        attributes: str = "",
        harmless: str = "",
        blocks: int | None = 0,
        ends_with: str = "",
        terminator: bool = False,
        isolated: bool = False,
        jumps: bool = False,
        successors: int | None = 0,
        holds_symbols: bool = False,
        syntax: str | Syntax | None = None,
        own: Mapping[str, Element] | None = None,
        result: Callable[[Any], Any] | None = None,
        finish: Callable[[Any], object] | None = None,
        segments: Callable[[int], tuple[int, ...]] | None = None,
        renamed: Mapping[str, str] | None = None,
        has_generic_form: bool = True,
        effects: Any = None,
        builder: str | None = None,
    ) -> None:
        self.name, self.spelling = spelling.lower(), spelling
        self.signature, self.checks, self.attributes, self.blocks = signature, checks, attributes, blocks
        self.harmless = frozenset(harmless.split())
        self.ends_with, self.end_is_implicit = ends_with.rstrip("?"), ends_with.endswith("?")
        self.terminator, self.isolated, self.holds_symbols = terminator, isolated, holds_symbols
        self.jumps, self.successors = jumps, successors
        self.syntax, self.own, self.result, self.finish = syntax, own or {}, result, finish
        self.segments, self.renamed, self.has_generic_form = segments, renamed or {}, has_generic_form
        self.effects, self.builder = effects, builder

    @functools.cached_property
    def defined(self) -> frozenset[str]:
        """The names of the attributes that MLIR gives the op."""
        static = (f"static_{group[:-1]}" for group in self.groups if group[-1] == "*")
        return frozenset({*(word.partition(":")[0].rstrip("?") for word in self.attributes.split()), *static})

    @functools.cached_property
    def groups(self) -> tuple[str, ...]:
        """The names of its operand groups, with `*` after each mixed one. A flat list of operands has none."""
        slots = [slot.partition(":") for slot in self.signature.partition("->")[0].split()]
        return tuple(name + "*" * kind.startswith("mixed") for name, _, kind in slots if kind)


_RECORDS: dict[str, OpRecord] = {}
_UNKNOWN = OpRecord("", "any* -> any*", blocks=None, successors=None)


def define(names: str, signature: str, *checks: Callable[[Any], None], **fields: Any) -> None:
    """Record an op, or several that are alike. Only the first name has the dialect: `arith.addF subF`."""
    dialect, _, mnemonics = names.partition(".")
    for mnemonic in mnemonics.split():
        record = OpRecord(f"{dialect}.{mnemonic}", signature, *checks, **fields)
        _RECORDS[record.name] = record


@functools.lru_cache(maxsize=1024)
def record_of(name: str) -> OpRecord:
    """The record of an op, or else one that has no name, no syntax and no rules."""
    for module in _MODULES.get(name.partition(".")[0], ()):
        if name not in _RECORDS:
            importlib.import_module(f"{__package__}.dialects.{module}")
    return _RECORDS.get(name, _UNKNOWN)


def records(*dialects: str) -> list[OpRecord]:
    """The records of some dialects, or of all."""
    for dialect in dialects or _MODULES:
        record_of(f"{dialect}.")
    return [record for name, record in _RECORDS.items() if name.partition(".")[0] in (dialects or _MODULES)]
