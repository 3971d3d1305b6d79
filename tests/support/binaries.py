"""A small design to compile to files, and a host for it."""

import numpy as np

from herdsim import pyxrt as xrt
from herdsim.air.backend.xrt import XRTBackend
from support.air_text import alloc, dealloc, dma, function, herd, launch, segment

TO = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM = xrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE
RAMP = np.arange(64, dtype=np.int32)
HOST, TILE = "memref<64xi32>", "memref<64xi32, 2>"


def adding(amount, source="a", destination="b"):
    """A launch."""
    body = (
        alloc("p", TILE)
        + dma("%p", TILE, f"%{source}", HOST)
        + f"""%n = arith.constant {amount} : i32
        scf.for %i = %c0 to %c64 step %c1 {{
          %v = memref.load %p[%i] : {TILE}
          %w = arith.addi %v, %n : i32
          memref.store %w, %p[%i] : {TILE}
        }}
        """
        + dma(f"%{destination}", HOST, "%p", TILE)
        + dealloc("p", TILE)
    )
    both = {source: HOST, destination: HOST}
    return launch(segment(herd(body, **both), **both), **both)


def adder(amount=1):
    return function(adding(amount), a=HOST, b=HOST)


def compiled(text=None, name="air", **options):
    return XRTBackend(target_device="npu2", **options).compile(
        text or adder(), name, insts=f"{name}.insts.bin"
    )


def buffer(array=None):
    made = xrt.bo(xrt.device(0), RAMP.nbytes, xrt.bo.host_only, 0)
    if array is not None:
        made.write(array, 0)
        made.sync(TO)
    return made


def fetched(made):
    made.sync(FROM)
    return made.read(made.size(), 0).view(np.int32)


def from_xclbin(xclbin="air.xclbin", insts="air.insts.bin", name="MLIR_AIE"):
    """A function of buffer objects, made in the steps that upstream's hosts take."""
    device, binary, words = xrt.device(0), xrt.xclbin(str(xclbin)), np.fromfile(insts, np.uint32)
    device.register_xclbin(binary)
    kernel = xrt.kernel(xrt.hw_context(device, binary.get_uuid()), name)
    instructions = xrt.bo(device, words.nbytes, xrt.bo.cacheable, kernel.group_id(1))
    instructions.write(words, 0)
    instructions.sync(TO)
    return lambda *buffers: kernel(3, instructions, len(words), *buffers)


def from_elf(path="air.elf", name="main:main"):
    return xrt.ext.kernel(xrt.hw_context(xrt.device(0), xrt.elf(str(path))), name)
