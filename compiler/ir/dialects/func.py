"""Modules, functions and calls."""

from typing import Any

from herdsim.compiler.ir.effects import NO_EFFECTS
from herdsim.compiler.ir.literals import format_dictionary, format_symbol
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import body, require, takes_no_arguments
from herdsim.compiler.ir.syntax import YIELD, Argument, Reader, Syntax, Writer, name_of, parse_name
from herdsim.compiler.ir.types import FunctionType, Type

_VISIBILITIES = ("private", "public", "nested")
_SHOWN = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


def _parse_module(reader: Reader, op: Op) -> None:
    parse_name(reader, op)
    reader.attributes(op, "attributes")
    reader.region(op)


def _print_module(writer: Writer, op: Op) -> str:
    return f"{name_of(op)}{writer.attributes(op, ['sym_name'], 'attributes')} {writer.region(op.body)}"


def _parse_entries(reader: Reader, op: Op, attribute: str, arguments: list[Argument]) -> list[Type]:
    """`(` ((`%name` `:`)? type dictionary?),* `)`"""

    def entry() -> tuple[Type, dict[str, Any]]:
        if attribute == "arg_attrs" and reader.peek()[0] == "%":
            arguments.append(reader.argument())
            type = arguments[-1][1]
        else:
            type = reader.type()
        attributes = reader.dictionary() if reader.peek() == "{" else {}
        reader.skip_location()
        return type, attributes

    entries = reader.enclosed("(", entry)
    if any(attributes for _, attributes in entries):
        op.attributes[attribute] = tuple(attributes for _, attributes in entries)
    return [type for type, _ in entries]


def _entries(op: Op, attribute: str, texts: list[str]) -> str:
    dictionaries = op.attributes.get(attribute) or [{}] * len(texts)
    pairs = zip(texts, dictionaries, strict=True)
    return ", ".join(f"{text} {format_dictionary(entries)}" if entries else text for text, entries in pairs)


def _parse_function(reader: Reader, op: Op) -> None:
    """visibility? name arguments (`->` results)? (`attributes` dictionary)? region?"""
    if reader.peek() in _VISIBILITIES:
        op.attributes["sym_visibility"] = reader.word()
    op.attributes["sym_name"] = reader.symbol()
    arguments: list[Argument] = []
    inputs = _parse_entries(reader, op, "arg_attrs", arguments)
    if len(arguments) not in (0, len(inputs)):
        raise reader.reject("either all arguments of a function have names, or none has")
    results = []
    if reader.accept("->"):
        results = _parse_entries(reader, op, "res_attrs", []) if reader.peek() == "(" else [reader.type()]
    op.attributes["function_type"] = FunctionType(tuple(inputs), tuple(results))
    reader.attributes(op, "attributes")
    if reader.peek() != "{":
        reader.empty_region(op)
    elif not reader.region(op, arguments).ops:
        raise reader.reject("the body of a function cannot be empty", hint="end it with `return`")


def _print_function(writer: Writer, op: Op) -> str:
    signature = op.attributes["function_type"]
    inputs = list(map(str, signature.inputs))
    if op.body.ops:
        inputs = [f"{name}: {type}" for name, type in zip(writer.define(op.body.args), inputs, strict=True)]
    visibility = f" {op.attributes['sym_visibility']}" if "sym_visibility" in op.attributes else ""
    text = f"{visibility} {format_symbol(op.attributes['sym_name'])}({_entries(op, 'arg_attrs', inputs)})"
    if results := _entries(op, "res_attrs", list(map(str, signature.results))):
        bare = results == str(signature.results[0]) and results[0] != "("
        text += f" -> {results}" if bare else f" -> ({results})"
    text += writer.attributes(op, _SHOWN, "attributes")
    return f"{text} {writer.region(op.body)}" if op.body.ops else text


def _function(op: Op) -> None:
    signature = op.attributes["function_type"]
    visibility = op.attr("sym_visibility", "public")
    require(visibility in _VISIBILITIES, f"has the unknown visibility {visibility!r}")
    for name, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.results)):
        require(
            len(op.attributes.get(name, types)) == len(types), f"needs {len(types)} entries in its {name}"
        )
    for block in op.blocks if op.body.ops or op.blocks[1:] else ():
        body(op, block, signature.inputs, signature.results)


_ANNOTATIONS = "arg_attrs:attribute? res_attrs:attribute? no_inline:unit?"

# fmt: off
define("builtin.module", "", takes_no_arguments, attributes="sym_name?:string", effects=NO_EFFECTS,
    blocks=1, isolated=True, holds_symbols=True, syntax=Syntax(_parse_module, _print_module),
    builder="sym_name:string? sym_visibility:string? bodyRegion:region")
define("builtin.unrealized_conversion_cast", "any* -> any any*",
    syntax="<typed inputs> to <types result> {}", builder="outputs:types inputs:values")
define("func.func", "", _function, harmless="function_type", effects=NO_EFFECTS,
    blocks=1, jumps=True, ends_with="func.return", isolated=True,
    attributes="sym_name:string function_type:signature sym_visibility?:string arg_attrs?:dictionaries"
        " res_attrs?:dictionaries",
    syntax=Syntax(_parse_function, _print_function),
    builder=f"sym_name:string function_type:type_attribute sym_visibility:string? {_ANNOTATIONS} body:region")
define("func.call", "any* -> any*", attributes="callee:symbol",
    syntax="<symbol callee>($arguments*) {} : <signature>",
    builder=f"result:types callee:symbol operands_:values {_ANNOTATIONS}")
define("func.return", "any*", terminator=True, effects=NO_EFFECTS, syntax=YIELD, builder="operands_:values")
