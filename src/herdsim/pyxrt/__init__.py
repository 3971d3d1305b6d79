"""The part of XRT's Python binding that host programs use to run a design. It is served as `pyxrt`.

Names and behaviour are those of src/python/pybind11/src/pyxrt.cpp and xrt_bo.cpp in Xilinx/XRT. The files that it
loads are those of `artifacts.py`.
"""

from herdsim.air._exports import publish
from herdsim.pyxrt import ext
from herdsim.pyxrt.buffers import bo, xclBOSyncDirection
from herdsim.pyxrt.designs import elf, hw_context, module, uuid, xclbin
from herdsim.pyxrt.devices import device, enumerate_devices, xrt_info_device
from herdsim.pyxrt.runs import ert_cmd_state, kernel, run, runlist

XCL_BO_FLAGS_NONE = 0

__all__ = [
    "XCL_BO_FLAGS_NONE",
    "bo",
    "device",
    "elf",
    "enumerate_devices",
    "ert_cmd_state",
    "ext",
    "hw_context",
    "kernel",
    "module",
    "run",
    "runlist",
    "uuid",
    "xclBOSyncDirection",
    "xclbin",
    "xrt_info_device",
]
__getattr__ = publish(globals())
