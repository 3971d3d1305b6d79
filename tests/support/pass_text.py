"""Passes as text in, text out."""

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.verifier import verify
from herdsim.compiler.passes.registry import run_pass


def transformed(text, *specs, **options):
    module = parse(text, "in.mlir")
    verify(module)
    notes = [note for spec in specs for note in run_pass(module, spec, **options)]
    verify(module)
    return module, notes


def nameless(module):
    twin = module.clone()
    for op in twin.walk():
        for value in (*op.results, *(arg for block in op.blocks for arg in block.args)):
            value.name = ""
    return print_op(twin)


def assert_becomes(text, spec, expected, **options):
    """Check a pass's output, up to the names of values, and return its notes."""
    module, notes = transformed(text, spec, **options)
    assert nameless(module) == nameless(parse(expected, "expected.mlir"))
    return notes


def assert_unchanged(text, spec, **options):
    return assert_becomes(text, spec, text, **options)


def assert_adds(marked, spec, **options):
    """Lines that start with `+` are what the pass adds, and lines that start with `-` what it removes."""
    lines = [line.strip() for line in marked.splitlines()]

    def side(kept, dropped):
        return "\n".join("" if line.startswith(dropped) else line.removeprefix(kept) for line in lines)

    return assert_becomes(side("- ", "+ "), spec, side("+ ", "- "), **options)
