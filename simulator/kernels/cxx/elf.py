"""Reads symbols, signatures and source lines out of compiled kernels."""

import io
import itertools
import os
from collections.abc import Iterator
from typing import Any

from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

from herdsim.simulator.diagnostics import Location

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_SCOPES = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine", "DW_TAG_lexical_block")
# By DWARF's encoding of a base type. The others are unsigned.
_LETTERS = {4: "f", 5: "i", 6: "i"}


def _symbols(image: bytes, table: str) -> Iterator[Any]:
    section: Any = ELFFile(io.BytesIO(image)).get_section_by_name(table)
    return section.iter_symbols()


def defined_functions(image: bytes) -> list[str]:
    return [
        symbol.name
        for symbol in _symbols(image, ".symtab")
        if (symbol["st_info"]["type"], symbol["st_info"]["bind"]) == ("STT_FUNC", "STB_GLOBAL")
    ]


def undefined_symbols(library: bytes) -> list[str]:
    symbols = _symbols(library, ".dynsym")
    return [s.name for s in symbols if s["st_shndx"] == "SHN_UNDEF" and s["st_info"]["bind"] == "STB_GLOBAL"]


def signature(library: bytes, symbol: str) -> tuple[str, list[str] | None, str]:
    """The file that defines a function, and its parameters and result as a NativeFunction has them."""
    dwarf: Any = ELFFile(io.BytesIO(library)).get_dwarf_info()
    entry = (dwarf.get_pubnames() or {}).get(symbol)
    if entry is None:
        return "", None, ""
    function = dwarf.get_DIE_from_lut_entry(entry)
    while origin := {"DW_AT_abstract_origin", "DW_AT_specification"}.intersection(function.attributes):
        function = function.get_DIE_from_attribute(origin.pop())
    # Statics may come before the parameters, and the body after them is too long to read for nothing.
    children = itertools.dropwhile(lambda child: not _is_parameter(child), function.iter_children())
    parameters = list(map(_kind, itertools.takewhile(_is_parameter, children)))
    return _file(dwarf, function.cu, _value(function, "DW_AT_decl_file")), parameters, _kind(function)


def _is_parameter(entry: Any) -> bool:
    return bool(entry.tag == "DW_TAG_formal_parameter")


def _kind(typed: Any) -> str:
    if "DW_AT_type" not in typed.attributes:
        return ""
    type = typed.get_DIE_from_attribute("DW_AT_type")
    if type.tag in _ALIASES:
        return _kind(type)
    if type.tag in _POINTERS:
        return "pointer"
    bits = 8 * _value(type, "DW_AT_byte_size")
    if type.tag in ("DW_TAG_base_type", "DW_TAG_enumeration_type"):
        return f"{_LETTERS.get(_value(type, 'DW_AT_encoding'), 'u')}{bits}"
    # Where bfloat16 is a class, it is passed as its bits.
    return "bits16" if bits == 16 else "other"


def _value(entry: Any, name: str) -> Any:
    return entry.attributes[name].value if name in entry.attributes else 0


def _file(dwarf: Any, unit: Any, number: int) -> str:
    header = dwarf.line_program_for_CU(unit).header
    entry = header["file_entry"][number - 1]
    folders = [_value(unit.get_top_DIE(), "DW_AT_comp_dir") or b"", *header["include_directory"]]
    return os.path.normpath(os.fsdecode(os.path.join(folders[0], folders[entry.dir_index], entry.name)))


def source_lines(library: bytes, address: int) -> list[Location]:
    """The line of an instruction, and then that of each call which was inlined to put it there."""
    dwarf: Any = ELFFile(io.BytesIO(library)).get_dwarf_info()
    for unit in dwarf.iter_CUs():
        if (row := _row(dwarf, unit, address)) is None:
            continue
        places = [
            Location(
                _file(dwarf, unit, _value(scope, "DW_AT_call_file")),
                _value(scope, "DW_AT_call_line"),
                _value(scope, "DW_AT_call_column"),
            )
            for scope in _scopes(dwarf, unit.get_top_DIE(), address)
            if scope.tag == "DW_TAG_inlined_subroutine"
        ]
        return [Location(_file(dwarf, unit, row.file), row.line, row.column), *reversed(places)]
    return []


def _row(dwarf: Any, unit: Any, address: int) -> Any:
    """The row of the line table that covers an address. One without a line takes that of the row before."""
    start = previous = named = None
    for row in (entry.state for entry in dwarf.line_program_for_CU(unit).get_entries() if entry.state):
        start = row.address if previous is None else start
        # The rows of a function that the linker dropped start at 0.
        if previous is not None and start and previous.address <= address < row.address:
            return named or previous
        named = None if row.end_sequence else row if row.line else named
        previous = None if row.end_sequence else row
    return None


def _scopes(dwarf: Any, parent: Any, address: int) -> list[Any]:
    """The functions and blocks that hold an address, the outermost first."""
    for child in parent.iter_children():
        if child.tag in _SCOPES and any(0 < low <= address < high for low, high in _ranges(dwarf, child)):
            return [child, *_scopes(dwarf, child, address)]
        if child.tag == "DW_TAG_namespace" and (inner := _scopes(dwarf, child, address)):
            return inner
    return []


def _ranges(dwarf: Any, scope: Any) -> Iterator[tuple[int, int]]:
    if "DW_AT_ranges" not in scope.attributes:
        low = _value(scope, "DW_AT_low_pc")
        yield low, low + _value(scope, "DW_AT_high_pc")
        return
    base = _value(scope.cu.get_top_DIE(), "DW_AT_low_pc")
    for entry in dwarf.range_lists().get_range_list_at_offset(_value(scope, "DW_AT_ranges"), scope.cu):
        if isinstance(entry, BaseAddressEntry):
            base = entry.base_address
        else:
            yield base + entry.begin_offset, base + entry.end_offset
