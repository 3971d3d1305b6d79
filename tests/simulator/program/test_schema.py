import dataclasses

import pytest

from herdsim.simulator.program import model, schema


@pytest.mark.parametrize("word", schema.RECORDS)
def test_every_field_of_a_record_is_stored(word):
    kind = schema.RECORDS[word][0]
    fields = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
    assert sorted(schema.fields_of(word).values()) == sorted(fields)


def test_every_instruction_has_a_record():
    assert {model.Ring, *model.Instruction.__args__} <= {kind for kind, _ in schema.RECORDS.values()}


def test_renaming_a_class_or_a_field_leaves_the_format_alone(monkeypatch):
    @dataclasses.dataclass
    class Dwelling:
        tile: tuple
        start: int
        size_bytes: int

    stored = schema.encode(model.Home((0, 2), 1024, 64))
    monkeypatch.setitem(schema.RECORDS, "home", (Dwelling, "tile address=start size_bytes"))
    monkeypatch.setitem(schema._WORDS, Dwelling, "home")
    assert schema.decode(stored) == Dwelling((0, 2), 1024, 64)
    assert schema.encode(Dwelling((0, 2), 1024, 64)) == stored
