"""Writes a device as TOML or JSON."""

import tomli_w

from herdsim.simulator.device.checks import CHECKER
from herdsim.simulator.device.model import Device


def format_toml(device: Device) -> str:
    return tomli_w.dumps(CHECKER.dump_python(device, mode="json", exclude_none=True))


def format_json(device: Device) -> str:
    return CHECKER.dump_json(device).decode()
