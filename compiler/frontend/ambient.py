"""What the front ends know of the run around them. It is the one piece of state that they share with it.

A script written for the real toolchain passes no device and no session to its builders, so they look here.
It belongs to the process and not to a thread, because a script may build and run in threads of its own.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from herdsim.simulator.device.load import DEFAULT_DEVICE
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic

DEVICE_VARIABLE = "AIR_TARGET_DEVICE"


class Ambient(Protocol):
    """The part of a session that a front end may use."""

    device: Device | None
    """The device that the user chose, if any."""

    def target(self) -> str:
        """The name of the preset to build for, when the script names none."""

    def record(self, *diagnostics: Diagnostic) -> None:
        """Count findings towards the run's verdict, whatever the script does with the exception."""


_entered: list[Ambient] = []


def current() -> Ambient | None:
    return _entered[-1] if _entered else None


@contextmanager
def entered(ambient: Ambient) -> Iterator[None]:
    _entered.append(ambient)
    try:
        yield
    finally:
        _entered.remove(ambient)


def default_device() -> str:
    """The preset or device file that the user's environment names, or else herdsim's default."""
    return os.environ.get(DEVICE_VARIABLE, "").strip() or DEFAULT_DEVICE


def target() -> str:
    """The name of the device to build for, when the script names none."""
    return ambient.target() if (ambient := current()) else default_device()


def record(*diagnostics: Diagnostic) -> None:
    if ambient := current():
        ambient.record(*diagnostics)
