"""Finds a device by its name or file, following `extends`, and names the field of any mistake."""

import functools
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from herdsim.simulator.device.model import DEVICE_FORMAT, Device
from herdsim.simulator.diagnostics import HerdsimError, Location, error
from herdsim.simulator.files import StrPath, read_text
from herdsim.simulator.limits import MAX_NESTING

PRESETS = ("npu1", "npu2", "xcvc1902", "xcve2802")
DEFAULT_DEVICE = "npu2"
_UNFITTED = "published/npu1"
"""The base of devices that no measured run was on."""
_FOLDER = Path(__file__).parent

Fields = dict[str, Any]
Keys = tuple[str, ...]

_CHOICES = f"choose {', '.join(PRESETS)}, or give the path of a .toml or .json file"
_EXTENDS = [("extends",)]


def load_device(device: Device | StrPath) -> Device:
    """A preset, a device TOML, or an air-runner `arch.json`."""
    if isinstance(device, Device):
        return device
    name = os.fspath(device)
    if name in PRESETS:
        return _preset(name)
    files: list[str] = []
    return device_from_fields(_fields(name, files), name, files)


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


def device_from_fields(fields: Fields, file: str = "", toml_files: Sequence[str] = ()) -> Device:
    """A mistake is reported at the line of `toml_files` that made it, or else against `file`."""
    _check_format(fields, toml_files, file)
    from herdsim.simulator.device.checks import CHECKER, ValidationError, explain

    try:
        device = CHECKER.validate_python(fields)
    except ValidationError as invalid:
        raise _mistake(*explain(invalid), toml_files, file) from None
    for keys in _booleans_for_numbers(fields, device):
        raise _mistake(
            f"{'.'.join(keys)} should be a number, not true or false", "", [keys], toml_files, file
        )
    return device


@functools.cache
def _preset(name: str) -> Device:
    return Device.unchecked(_fields(name, []))


def _fields(name: str, files: list[str]) -> Fields:
    """The fields of a device, with all that it extends. `files` collects the user's TOML files on the way."""
    is_shipped = name in (*PRESETS, _UNFITTED)
    path = _FOLDER / "presets" / f"{name}.toml" if is_shipped else _find(name, files)
    text = read_text(path)
    if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
        from herdsim.simulator.device.arch_json import fields_from_arch

        arch = fields_from_arch(text, str(path))
        return merge(_fields(_UNFITTED, []), arch) | {"core": arch["core"]}
    own = _parse(text, path)
    files += [str(path)] * (not is_shipped)
    _check_format(own, [str(path)])
    parent, base = own.pop("extends", None), {"name": path.stem}
    if parent is not None:
        if not isinstance(parent, str):
            raise _mistake(
                f"extends is {parent!r}: it should be a name in quotes", _CHOICES, _EXTENDS, files[-1:]
            )
        inherited = _fields(parent, files)
        base = inherited | base | {"description": f"{inherited.get('name')} with changes"}
    cores = _FOLDER / "cores" / f"{own.get('architecture')}.toml"
    if own.get("architecture") == base.get("architecture") or not os.path.isfile(cores):
        return merge(base, own)
    core = _parse(read_text(cores), cores)["core"]
    if parent is None and isinstance(own.get("core"), dict):
        # A file that extends nothing gives whole tables, so a printed device loads again as it was.
        return base | own | {"core": core | own["core"]}
    return merge(base | {"core": core}, own)


def _find(name: str, files: list[str]) -> Path:
    """The file that the user named, or that the last of `files` extends."""
    path = Path(files[-1]).parent / name if files else Path(name)
    if not name or not (os.path.exists(path) or (path.suffix and not files)):
        problem = f"there is no file {path} to extend" if path.suffix else f"unknown device {name!r}"
        raise _mistake(problem, _CHOICES, _EXTENDS, files[-1:])
    if len(files) > MAX_NESTING:
        raise error(
            "limit", f"device files extend each other more than {MAX_NESTING} deep", Location(files[0])
        )
    if os.path.realpath(path) in map(os.path.realpath, files):
        circle = " -> ".join(map(os.path.basename, [*files, str(path)]))
        raise _mistake(f"the device file extends itself: {circle}", "extend a preset", _EXTENDS, files[-1:])
    return path


def _parse(text: str, path: Path) -> Fields:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as problem:
        reason, _, place = str(problem).partition(" (at line ")
        line = int(place.split(",")[0]) if place else text.rstrip().count("\n") + 1
        odd = [c for c in "".join(text.split("\n")[line - 1 : line]) if not (c.isprintable() or c == "\t")]
        hint = f"the line has the invisible character U+{ord(odd[0]):04X}; type it again" if odd else ""
        raise error("syntax", f"not valid TOML: {reason}", Location(str(path), line), hint=hint) from None


def _check_format(fields: Fields, toml_files: Sequence[str], file: str = "") -> None:
    if fields.get("format", DEVICE_FORMAT) != DEVICE_FORMAT:
        message = f"the device has format {fields['format']!r}, and this herdsim reads format {DEVICE_FORMAT}"
        raise _mistake(message, "upgrade herdsim", [("format",)], toml_files, file)


def _booleans_for_numbers(given: Any, taken: Any, keys: Keys = ()) -> Iterator[Keys]:
    """Validation takes `true` for the number 1, which nobody means."""
    if isinstance(given, bool) and not isinstance(taken, bool):
        yield keys
    elif isinstance(given, dict | list):
        for key, value in given.items() if isinstance(given, dict) else enumerate(given):
            inner = taken[key] if isinstance(taken, dict | tuple | list) else getattr(taken, str(key), None)
            yield from _booleans_for_numbers(value, inner, (*keys, str(key)))


def _mistake(
    message: str, hint: str, fields: Sequence[Keys], toml_files: Sequence[str], file: str = ""
) -> HerdsimError:
    from herdsim.simulator.device.checks import locate

    return error("input", message, locate(toml_files, fields) or Location(file), hint=hint)
