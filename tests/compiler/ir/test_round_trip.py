"""The samples in dialects/ are written as the printer writes them."""

import random
import textwrap

import pytest

from herdsim.compiler.frontend.parser import parse
from herdsim.compiler.ir.printer import print_op
from herdsim.compiler.ir.records import records
from herdsim.compiler.ir.verifier import verify
from herdsim.simulator.diagnostics import HerdsimError
from support.mlir_text import SAMPLES, checked, functions, mutate, reprint


@pytest.mark.parametrize("dialect", SAMPLES)
def test_custom_form_comes_back_as_written(dialect):
    assert reprint(SAMPLES[dialect]) == f"module {{\n{textwrap.indent(SAMPLES[dialect], '  ')}}}"


@pytest.mark.parametrize("dialect", SAMPLES)
def test_generic_form_holds_the_same_ops(dialect):
    module = checked(SAMPLES[dialect])
    generic = print_op(module, generic=True)
    assert '"func.func"' in generic
    for ours, again in zip(module.walk(), checked(generic).walk(), strict=True):
        assert (ours.name, ours.segments) == (again.name, again.segments)
        assert repr(sorted(ours.attributes.items())) == repr(sorted(again.attributes.items()))  # NaN != NaN
    assert reprint(generic) == print_op(module)


def test_every_syntax_has_a_sample():
    sampled = {op.record.syntax for text in SAMPLES.values() for op in parse(text).walk()}
    only_in_older_files = {"vector.splat", "vector.extractelement", "vector.insertelement"}
    # Those are among the parser's tests of other spellings.
    assert {record.name for record in records() if record.syntax not in sampled} == only_in_older_files


@pytest.mark.parametrize("dialect", SAMPLES)
def test_damaged_text_gets_a_diagnostic_or_prints_to_a_fixed_point(dialect):
    seeds = [text for text in functions(SAMPLES[dialect]) if text]
    seeds += [print_op(parse(text), generic=True) for text in seeds]
    generator, outcomes = random.Random(dialect), set()
    for _ in range(250):
        text = mutate(generator.choice(seeds), generator)
        try:
            module = parse(text, "damaged.mlir")
            printed = print_op(module)
            verify(module)
        except HerdsimError as error:
            assert error.diagnostic.file == "damaged.mlir", text
            assert 1 <= error.diagnostic.line <= text.count("\n") + 1, text
            outcomes.add(error.diagnostic.code)
        else:
            assert reprint(printed) == printed, text
            outcomes.add("accepted")
    assert {"syntax", "invalid", "accepted"} <= outcomes
