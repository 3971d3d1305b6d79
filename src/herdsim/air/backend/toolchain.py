"""What MLIR-AIR's own backend rejects and herdsim can run all the same. Each finding is a `toolchain` warning.

The rules are facts of upstream's python/air/backend/xrt.py and xrt_runner.py, and of aircc's options. There is
a function for each step at which a script would stop on hardware.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.toolchain import REFERENCE
from herdsim.session import Session
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import Diagnostic

if TYPE_CHECKING:
    from herdsim.air.backend.xrt import XRTBackend

DEFAULT_KERNEL = "MLIR_AIE"

_FORMATS = ("xclbin", "elf", "pdi", "txn", "none")
_LOCK_FIXES = tuple(f"use_lock_race_condition_fix{suffix}" for suffix in ("", "_v2", "_auto"))
_LEAST_COUNTS = {"n_perf_iters": 0, "n_warmup_iters": 0, "stack_size": 1}
_NOT_FOR_THE_RUNNER = ("derive_library_call", "coalesce_shim_dma", "emit_txn_cpp")
_MOST_XCLBIN_BUFFERS = 5


class Rejection(NamedTuple):
    """`what` completes the sentence "MLIR-AIR ..."."""

    what: str
    hint: str


STILL_LOADED = Rejection(
    "refuses to compile or load on a backend that still has a design loaded",
    "call unload() first, also between two calls of a kernel from air.api, or use another backend",
)
UNLOADED = Rejection("cannot call a design after unload()", "load it again, and call what load returns")


def warn(rejections: Iterable[Rejection]) -> None:
    """Report at the script's current line."""
    for what, hint in rejections:
        warning = Diagnostic("warning", "toolchain", f"{REFERENCE} {what}", user_location(), hint=hint)
        Session.current().warn(warning)


def of_options(backend: XRTBackend) -> Iterator[Rejection]:
    options = vars(backend)
    if len(fixes := [name for name in _LOCK_FIXES if options.get(name)]) > 1:
        yield Rejection(f"rejects {' together with '.join(fixes)}", "switch on at most one of them")
    for name, least in _LEAST_COUNTS.items():
        if (count := options.get(name)) is not None and not (isinstance(count, int) and count >= least):
            yield Rejection(f"rejects {name}={count!r}", f"give a Python int of at least {least}")


def of_runner_options(names: Collection[str]) -> Iterator[Rejection]:
    for name in _NOT_FOR_THE_RUNNER:
        if name in names:
            yield Rejection(f"has no option {name} on XRTRunner", "use XRTBackend, which has")


def of_test(inputs: object, expected_outputs: object) -> Iterator[Rejection]:
    if not isinstance(inputs, list):
        yield Rejection(
            f"rejects inputs that are given as a {type(inputs).__name__}", "give a list of arrays"
        )
    if not isinstance(expected_outputs, list | tuple) or not all(
        hasattr(output, "dtype") for output in expected_outputs
    ):
        yield Rejection("rejects expected_outputs that are not a list of arrays", "write [np.array(...)]")


def of_compiling(
    backend: XRTBackend, source: object, device: Device, functions: Sequence[str]
) -> Iterator[Rejection]:
    """`functions` are the names of those in the module that have a body."""
    if hasattr(source, "build"):
        yield Rejection("compiles a module, and rejects a launch of air.api", "pass launch.build()")
    elif not (hasattr(source, "op") or "func.func" in str(source)):
        yield Rejection("compiles a module or its text, and rejects a file's name", "read the file")
    if backend.output_format and backend.output_format not in _FORMATS:
        yield Rejection(
            f"has no output_format {backend.output_format!r}", f"choose from {', '.join(_FORMATS)}"
        )
    if backend.output_format == "elf" and device.architecture != "aie2p":
        hint = 'ELF needs npu2; here, use output_format="xclbin"'
        yield Rejection(f'rejects output_format="elf" for {device.name}', hint)
    if backend.output_format == "elf" and backend.instance_name not in ("", *functions):
        what = (
            f"cannot run an ELF whose instance_name, {backend.instance_name!r}, is no function of the module"
        )
        yield Rejection(f"{what}: the NPU hangs or times out", f"name one of {', '.join(functions)}")
    if backend.num_device_cols == device.columns:
        what = f"rejects num_device_cols={device.columns}, which is the whole of {device.name}"
        yield Rejection(what, "give 0 for the whole device")
    elif backend.num_device_cols and (backend.target_device or "").endswith("col"):
        what = f"rejects num_device_cols for {backend.target_device}, which is narrowed already"
        yield Rejection(what, "give only one of the two")


def of_loading(backend: XRTBackend, kernel: str) -> Iterator[Rejection]:
    """What this backend's binary meets, should a script load it and look for `kernel` in it."""
    options = vars(backend)
    if backend.output_format in ("pdi", "txn", "none"):
        what = f'cannot load what it compiled with output_format="{backend.output_format}"'
        yield Rejection(what, 'use "xclbin", or "elf" on npu2')
    elif backend.output_format == "elf":
        if not kernel.startswith("main:"):
            yield Rejection("finds no kernel in an ELF without an instance_name", "give the function's name")
    elif options.get("emit_txn_cpp"):
        hint = "use a later MLIR-AIR (7433428 can), or leave the option out"
        yield Rejection("cannot load what it compiled with emit_txn_cpp", hint)
    elif kernel not in (name := options.get("kernel_name") or DEFAULT_KERNEL) and not options.get(
        "xclbin_input"
    ):
        what = f"finds no kernel {kernel!r} in an xclbin whose kernel_name is {name!r}"
        yield Rejection(what, "give compile(kernel=) and the backend's kernel_name the same name")


def of_calling(arguments: Sequence[Any], *, plain_xclbin: bool) -> Iterator[Rejection]:
    """A plain xclbin has a fixed stream of instructions, and a kernel with a fixed number of slots."""
    if plain_xclbin and len(arguments) > _MOST_XCLBIN_BUFFERS:
        what = (
            f"passes at most {_MOST_XCLBIN_BUFFERS} buffers to an xclbin, and rejects these {len(arguments)}"
        )
        yield Rejection(what, 'pack several into one buffer, or use output_format="elf" on npu2')
    for position, argument in enumerate(arguments):
        if hasattr(argument, "dtype"):
            continue
        what = f"rejects argument {position}, which is a Python {type(argument).__name__}"
        if not isinstance(argument, int):
            yield Rejection(what, "pass a NumPy array")
        elif plain_xclbin:
            yield Rejection(
                f"{what}, for a plain xclbin", 'a scalar needs output_format="elf" or emit_txn_cpp'
            )
