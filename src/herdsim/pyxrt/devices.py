"""The one NPU, and what the rest of `pyxrt` shares: its constants' type and its error."""

from __future__ import annotations

import enum
from typing import Any

from herdsim.compiler.frontend.builders.errors import as_int, wrong
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic, InputError

# Hosts tell the generations apart by a word in the name.
_DRIVER_NAMES = {"npu1": "RyzenAI-npu1", "npu2": "RyzenAI-npu4"}


class Constant(enum.IntEnum):
    """Equal to its number and printed by its name, as the binding's constants are."""

    __str__ = enum.Enum.__str__


class XRTError(InputError, RuntimeError):
    """What XRT refuses. Scripts catch it as the RuntimeError that the binding raises."""


def refusal(message: str, hint: str = "") -> XRTError:
    return XRTError(Diagnostic("error", "input", message, user_location(), hint=hint))


class xrt_info_device(PublicObject):
    """Of all that can be asked of a device, only its name is modelled."""

    name = "name"


def enumerate_devices() -> int:
    return 1


class device(PublicObject):
    def __init__(self, index: int = 0) -> None:
        if as_int(index, "the number of a device", 0):
            raise refusal(f"there is no device {index}", "one NPU is modelled, and it is device 0")

    def register_xclbin(self, xclbin: Any) -> Any:
        if not hasattr(type(xclbin), "get_uuid"):
            raise wrong("what is registered", "an xclbin", xclbin)
        return xclbin.get_uuid()

    def get_info(self, key: str) -> str:
        if key != xrt_info_device.name:
            raise wrong("the key", "xrt_info_device.name", key)
        return _DRIVER_NAMES[Session.current().target()]
