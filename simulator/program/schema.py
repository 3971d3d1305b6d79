"""The records of a saved program: a JSON object for each, whose `is` says which it is.

The words here are the format, and the classes are only what this release reads it into. If a class is renamed, its
row keeps its word. If a field is, the row says `key=field`. A key that a file lacks takes the field's default.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from herdsim.simulator.device.load import device_from_fields
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic, Location
from herdsim.simulator.program import descriptors, fifos, kernels, model
from herdsim.simulator.program.code import Code, code_from_json, code_to_json

_LOOP = "variable lower upper step body location repeats"
_TOKENS = "location after token"

RECORDS: dict[str, tuple[type, str]] = {
    "program": (
        model.Program,
        "name device arguments results buffers body location stack_bytes passes diagnostics locks iron kernels "
        "reloads",
    ),
    "kernel object": (kernels.KernelObject, "name functions settings code problem"),
    "native code": (kernels.NativeCode, "library machine interface functions trusted"),
    "native function": (kernels.NativeFunction, "name symbol by parameters result outline"),
    "location": (Location, "file line column"),
    "parameter": (model.Parameter, "register dtype buffer sizes"),
    "buffer": (
        model.Buffer,
        "name level dtype shape size_bytes location homes copies shared locked address_group initial register",
    ),
    "home": (model.Home, "tile address size_bytes"),
    "view": (model.View, "register buffers dtype start_bytes offsets sizes strides"),
    "operand": (model.Operand, "view reads writes exact"),
    "counting lock": (model.CountingLock, "name tile initial location counts_room buffers"),
    "lock use": (model.LockUse, "core lock"),
    "port": (model.Port, "tile direction number kind"),
    "stream": (model.Stream, "name kind receivers hops room_bytes is_addressed destinations"),
    "route": (model.Route, "core indices stream receiver port"),
    "chain": (descriptors.Chain, "word_bytes loops body reason"),
    "descriptor": (descriptors.Descriptor, "offset dims iteration repeat padding"),
    "assign": (model.Assign, "registers values"),
    "await": (model.Await, "register source location"),
    "loop": (model.Loop, _LOOP),
    "ring": (model.Ring, f"{_LOOP} name"),
    "break": (model.Break, ""),
    "if": (model.If, "condition body otherwise location"),
    "alloc": (model.Alloc, "register buffer"),
    "free": (model.Free, "register location"),
    "transfer": (
        model.Transfer,
        f"put channel is_dma indices view padding {_TOKENS} is_async ahead descriptors routes "
        "trips_per_task task_descriptors run_bytes gap_bytes span_bytes pad_word destination keeps_header",
    ),
    "compute": (model.Compute, f"name code inputs results {_TOKENS} is_async"),
    "join": (model.Join, "token after blocking"),
    "wait": (model.Wait, "after location"),
    "acquire": (model.Acquire, "locks count location exact"),
    "release": (model.Release, "locks count location exact register"),
    "barrier": (model.Barrier, "location"),
    "herd": (model.Herd, f"name ids shape body {_TOKENS} is_async cores in_order"),
    "segment": (model.Segment, f"name body {_TOKENS} is_async"),
    "launch": (model.Launch, f"name ids shape body {_TOKENS} repeats tile"),
    "load": (model.Load, "body location"),
    "configuration": (model.Configuration, "body location streams written"),
    "iron design": (fifos.IronDesign, "fifos reuses parameters idle"),
    "fifo": (fifos.Fifo, "name location dtype producer consumers channel"),
    "fifo end": (
        fifos.FifoEnd,
        "tile object_bytes buffers owner takes gives units worker acquired_at releases",
    ),
    "parameter read": (fifos.ParameterRead, "result buffer start stop"),
    "reuse": (fifos.Reuse, "token earlier descriptor freed_at"),
}


class _Value(NamedTuple):
    """Something with a JSON form of its own, which is stored under `value`."""

    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_VALUES = {
    "code": _Value(Code, code_to_json, code_from_json),
    "device": _Value(Device, Device.model_dump, device_from_fields),
    "diagnostic": _Value(Diagnostic, Diagnostic.to_json, Diagnostic.from_json),
    # JSON has no infinity and no NaN.
    "float": _Value(float, float.hex, float.fromhex),
}
_WORDS = {entry[0]: word for word, entry in (*RECORDS.items(), *_VALUES.items())}


def fields_of(word: str) -> dict[str, str]:
    """Each key of a record, with the field of its class that holds the value."""
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in RECORDS[word][1].split()}


def encode(value: Any) -> Any:
    word = next((_WORDS[kind] for kind in type(value).__mro__ if kind in _WORDS), None)
    if word is None:
        return list(map(encode, value)) if isinstance(value, tuple | list) else value
    if word in _VALUES:
        return {"is": word, "value": _VALUES[word].write(value)}
    return {"is": word} | {key: encode(getattr(value, field)) for key, field in fields_of(word).items()}


def decode(data: Any) -> Any:
    if not isinstance(data, dict):
        return tuple(map(decode, data)) if isinstance(data, list) else data
    word = data["is"]
    if word in _VALUES:
        return _VALUES[word].read(data["value"])
    fields = fields_of(word)
    return RECORDS[word][0](**{fields[key]: decode(value) for key, value in data.items() if key != "is"})
