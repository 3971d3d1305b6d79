"""Finds a device by its name or file, following `extends`, and names the field of any mistake."""

import functools
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from herdsim.simulator.device.model import DEVICE_FORMAT, Device
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import StrPath, read_text

PRESETS = ("npu1", "npu2", "xcvc1902", "xcve2802")
DEFAULT_DEVICE = "npu2"
_FOLDER = Path(__file__).parent

Fields = dict[str, Any]


def load_device(device: Device | StrPath) -> Device:
    """A preset, a device TOML, or an air-runner `arch.json`."""
    if isinstance(device, Device):
        return device
    name = os.fspath(device)
    if name in PRESETS:
        return _preset(name)
    return device_from_fields(_fields(name, Path(), ()), name)


def with_fields(device: Device, changes: Mapping[str, Any]) -> Device:
    """A copy with other values for some fields, named with dots: `{"dram.read_bytes_per_cycle": 16}`."""
    fields = device.model_dump()
    for dotted, value in changes.items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        fields = merge(fields, value)
    return device_from_fields(fields)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Fields:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def device_from_fields(fields: Fields, file: str = "") -> Device:
    if fields.get("format", DEVICE_FORMAT) != DEVICE_FORMAT:
        message = f"the device has format {fields['format']!r}, and this herdsim reads format {DEVICE_FORMAT}"
        raise error("input", message, Location(file), hint="upgrade herdsim")
    try:
        return Device.model_validate(fields)
    except ValidationError as invalid:
        raise _field_error(invalid, file) from None


@functools.cache
def _preset(name: str) -> Device:
    return device_from_fields(_fields(name, Path(), ()))


def _fields(name: str, folder: Path, seen: tuple[Path, ...]) -> Fields:
    path = _FOLDER / "presets" / f"{name}.toml" if name in PRESETS else folder / name
    if not path.suffix and not os.path.exists(path):
        hint = f"choose {', '.join(PRESETS)}, or give the path of a .toml or .json file"
        raise error("input", f"unknown device {name!r}", Location(str(seen[-1]) if seen else ""), hint=hint)
    text = read_text(path)
    if path.resolve() in seen:
        raise error("input", "the device file extends itself", Location(str(path)))
    if text.lstrip().startswith("{"):
        from herdsim.simulator.device.arch_json import fields_from_arch

        return merge(_fields("npu1", folder, ()), fields_from_arch(text, str(path)))
    own = _parse(text, path)
    parent = own.pop("extends", None)
    if parent is not None:
        base = _fields(str(parent), path.parent, (*seen, path.resolve()))
        base |= {"name": path.stem, "description": f"{base.get('name')} with changes"}
    else:
        base = {"name": path.stem}
    if own.get("architecture", base.get("architecture")) != base.get("architecture"):
        cores = _FOLDER / "cores" / f"{own['architecture']}.toml"
        base |= _parse(read_text(cores), cores) if os.path.exists(cores) else {}
    return merge(base, own)


def _parse(text: str, path: Path) -> Fields:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as problem:
        reason, _, place = str(problem).partition(" (at line ")
        line = int(place.split(",")[0]) if place else 0
        raise error("syntax", f"not valid TOML: {reason}", Location(str(path), line)) from None


def _field_error(invalid: ValidationError, file: str) -> HerdsimError:
    import difflib

    problems = invalid.errors()
    first = next((problem for problem in problems if problem["type"] != "missing"), problems[0])
    keys = [str(key) for key in first["loc"]]
    field, hint = ".".join(keys), ""
    if first["type"] == "extra_forbidden":
        known: Any = _preset(DEFAULT_DEVICE).model_dump()
        for key in keys[:-1]:
            known = known.get(key, {})
        close = difflib.get_close_matches(keys[-1], list(known), n=1)
        message = f"a device has no field {field}"
        hint = f"did you mean {close[0]}?" if close else f"the fields here are {', '.join(known)}"
    elif first["type"] == "missing":
        message = f"the device lacks the field {field}"
        hint = 'start from a preset with `extends = "npu2"`, and give only what differs'
    else:
        reason = first["msg"].removeprefix("Value error, ")
        message = f"{field} is {first['input']!r}: {reason[0].lower()}{reason[1:]}" if field else reason
    return error("input", message, Location(file, _line_of(keys, file)), hint=hint)


def _line_of(keys: list[str], file: str) -> int:
    """The line of a TOML file that sets a field, or 0."""
    table = ""
    for number, line in enumerate(read_text(file).split("\n") if os.path.isfile(file) else (), 1):
        name = "".join(line.split("#")[0].split("=")[0].split())
        if name.startswith("["):
            table, name = name.strip("[]"), ""
        if ".".join(filter(None, (table, name))) == ".".join(keys):
            return number
    return 0
