"""Writes a device as TOML."""

import tomli_w

from herdsim.simulator.device.model import Device


def format_toml(device: Device) -> str:
    return tomli_w.dumps(device.model_dump(mode="json", exclude_none=True))
