"""The parts of the timing model: what each is called, and how far it may be off on a device."""

import functools
import json
import operator
import zlib
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from herdsim.simulator.device.model import Calibration, Device

NOISE = 0.05
"""How much repeated measurements of one program differ."""

LEAST_RUNS = 0.5
"""A part counts as measured if its shares of the measured runs add up to this."""


class Part(NamedTuple):
    """`assumed` is its error at the 90th percentile where no measured run has it. `tables` are those that time it.
    If only a few fields of those do, `fields` names them.

    Runs cannot bring its error under `least`, because the next program's is not the code that they measured.
    """

    words: str
    assumed: float
    tables: tuple[str, ...] = ()
    least: float = 0
    fields: tuple[str, ...] = ()


# docs/accuracy.md gives the reason for each figure.
PARTS = {
    "dispatch": Part("the host's dispatch", 0.5, ("control",), fields=("control.dispatch_us",)),
    "load": Part(
        "loading designs", 0.6, ("control",), fields=("control.reconfigure_us", "control.load_core_us")
    ),
    "switch": Part("changes of design", 0.8, ("control",)),
    "control": Part("starting and awaiting transfers", 0.5, ("clock_hz", "control")),
    "dram": Part("DRAM traffic", 0.3, ("clock_hz", "dram")),
    "streams": Part("the speed of streams", 0.08, ("streams",)),
    "latency": Part("the latency between tiles", 0.5, ("streams",)),
    "core.vector_loop": Part("vector loops", 0.35, ("core",), 0.18),
    "core.other_vector": Part("integer and emulated vector code", 0.45, ("core",), 0.18),
    "core.matrix": Part("matrix products", 0.45, ("core",), 0.18),
    "core.scalar": Part("scalar code", 0.5, ("core",), 0.18),
    "core.library": Part("arithmetic done in software", 0.6, ("core",), 0.18),
}
_OTHER_CODE = Part("core code", 0.5, ("core",), 0.18)
TRACED_FAMILIES = ("matmul_bf16", "matmul_i8")
_TRACED_KERNEL, _SHIPPED_KERNEL = 0.3, 0.6
# A call is billed to its first family, so a kernel of these kinds holds the cycles of a second too.
_SECOND_FAMILY = {"matmul": ("kernels.matmul_output",), "matvec": ("kernels.reduce",)}

Origin = Literal["given", "scheduled", "counted"]
"""The cycles of a user's kernel are given with its stand-in, or come from its C++."""

OWN_KERNELS: dict[Origin, Part] = {
    "given": Part("the cycles given for {}", 0.3),
    "scheduled": Part("the C++ of {}", 0.6, ("core",)),
    "counted": Part("a rough count of the C++ of {}", 1.0, ("core",)),
}

_TIMING_TABLES = ("clock_hz", "streams", "control", "dram", "core")
# The first device files lack these fields, so a checksum leaves them out while they have no effect.
_LATER_FIELDS = {
    "control": dict.fromkeys(("patch_cycles", "token_cycles", "load_core_us", "switch_core_us"), 0),
    "dram": dict.fromkeys(("strided_efficiency", "channel_efficiency", "burst_bytes"), 1),
    "core": {
        "accumulator_read_cycles": 0,
        "vector_register_bytes": 768,
        "accumulator_bytes": 1152,
        "program_bytes": 16384,
    },
}


class Doubt(NamedTuple):
    """A part's error at the 90th percentile, how many measured runs it rests on, and its changed tables."""

    words: str
    error: float
    runs: float
    changed: tuple[str, ...] = ()
    is_outdated: bool = False


def part_named(name: str, origin: Origin = "given") -> Part:
    """A kernel is `kernels.FAMILY`, or `kernels.@NAME` if it is the user's C++ or stand-in."""
    if not name.startswith("kernels."):
        return PARTS.get(name, _OTHER_CODE)
    family = name.removeprefix("kernels.")
    if family.startswith("@"):
        words, assumed, tables, *_ = OWN_KERNELS[origin]
        return Part(words.format(family[1:]), assumed, (name, *tables))
    assumed = _TRACED_KERNEL if family in TRACED_FAMILIES else _SHIPPED_KERNEL
    tables = name, *_SECOND_FAMILY.get(family.partition("_")[0], ())
    return Part(f"the {family.replace('_', ' ')} kernel", assumed, tables)


def doubt_of(device: Device, record: Calibration, name: str, origin: Origin = "given") -> Doubt:
    """A part whose figures were changed after the calibration also has the error of one that was never measured."""
    part = part_named(name, origin)
    error, runs = part.assumed, 0.0
    if name in record.parts:
        error, runs = record.parts[name].p90_error, record.parts[name].runs
    elif not record.parts:
        # The first device files have one error for the whole run, which `noise_of` gives. They were fitted before
        # core code was scheduled and loading had a cost, so of code they vouch only for cycles that the user gave.
        is_given = name.startswith("kernels.@") and origin == "given"
        if name.startswith(("core.", "kernels.", "load")) and not is_given:
            return Doubt(part.words, error, runs, is_outdated=True)
        if name in (*record.covers, "dispatch", "control", "dram", "streams"):
            error, runs = 0, record.runs
    changed = changed_tables(device, record, part)
    return Doubt(part.words, (error**2 + part.assumed**2) ** 0.5 if changed else error, runs, changed)


def changed_tables(device: Device, record: Calibration, part: Part) -> tuple[str, ...]:
    """Those of a part that differ from the calibrated ones. Earlier records have no checksums of single fields."""
    recorded = dict(entry.rpartition("=")[::2] for entry in record.checksums)
    if part.fields and all(recorded.get(field) == _checksum(device, field) for field in part.fields):
        return ()
    # A kernel that the record does not name had no rate.
    rated = {f"kernels.{family}": "" for family in device.kernels if recorded} | recorded
    return tuple(
        table for table in part.tables if table in rated and rated[table] != _checksum(device, table)
    )


def noise_of(record: Calibration) -> float:
    """The error of a whole program that belongs to no one part."""
    return record.noise if record.parts else record.p90_error


def checksums(device: Device, parts: Iterable[str]) -> tuple[str, ...]:
    """For each table of timing fields, each field that a part names, and each kernel with a rate or in `parts`."""
    kernels = {name for name in parts if name.startswith("kernels.")} | {
        f"kernels.{f}" for f in device.kernels
    }
    fields = (field for part in PARTS.values() for field in part.fields)
    return tuple(f"{name}={_checksum(device, name)}" for name in (*_TIMING_TABLES, *fields, *sorted(kernels)))


def _checksum(device: Device, table: str) -> str:
    group, _, key = table.partition(".")
    own: Any = device.kernels.get(key) if group == "kernels" else operator.attrgetter(table)(device)
    if hasattr(own, "model_dump"):
        later = _LATER_FIELDS.get(table, {}).items()
        own = {key: value for key, value in own.model_dump().items() if (key, value) not in later}
    return _checksum_of(json.dumps(own))


@functools.lru_cache(64)
def _checksum_of(text: str) -> str:
    # A printed device gives 7 where its default was 7.0.
    return f"{zlib.crc32(json.dumps(json.loads(text, parse_int=float), sort_keys=True).encode()):08x}"
