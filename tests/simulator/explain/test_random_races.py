"""The race check against a brute-force one, on random programs with tokens, channels, herds and barriers."""

import pytest

from support.faults import findings
from support.random_races import RandomProgram, races


def reported(program, **options):
    found = findings(program.text, **options)
    assert not [diagnostic for diagnostic in found if diagnostic.severity == "error"], program.text
    return {frozenset((d.line, d.related[0].location.line)) for d in found if d.code == "race"}


@pytest.mark.parametrize("seeds", [range(first, first + 40) for first in range(0, 200, 40)], ids=str)
def test_a_program_is_reported_exactly_if_it_has_a_race(seeds):
    """Every pair that is reported is a race. An access that a racing write has replaced may go unmentioned."""
    verdicts = set()
    for seed in seeds:
        program = RandomProgram(seed)
        # A broadcast ties the cores together, which the program's text does not.
        expected, found = races(program), reported(program, without=["broadcast"])
        assert found <= expected, (seed, program.text)
        assert bool(found) == bool(expected), (seed, program.text)
        verdicts.add(bool(found))
    assert verdicts == {True, False}


def test_timing_and_scheduling_invent_no_race():
    for seed in range(200, 230):
        program = RandomProgram(seed)
        expected = races(program)
        assert reported(program, device="npu2") <= expected, (seed, program.text)
        assert reported(program, timing_only=True) <= expected, (seed, program.text)
