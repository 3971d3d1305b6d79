"""The host's side of the NPU: which device is current, which designs are loaded, and the dispatch of one."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from herdsim import artifacts
from herdsim.aie.tensors import Tensor, bytes_of
from herdsim.aie.tracing import TraceConfig
from herdsim.compiler.frontend.builders.errors import View, expect, is_integer, misuse, wrong
from herdsim.compiler.frontend.builders.module import Module
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.devices import Device, from_name
from herdsim.compiler.frontend.iron.dialect.enums import AIEArch, AIEDevice
from herdsim.compiler.frontend.iron.program import TRACED_CORES
from herdsim.loaded import Loaded
from herdsim.session import Session
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result

_MOST_LOADED = 32
"""How many designs stay loaded. Past this, the one that was used longest ago starts afresh when it is next called."""


@dataclass
class HostState:
    """What a script has set up, which lasts as long as its session."""

    device: Device | None = None
    loaded: dict[Hashable, LoadedKernel] = field(default_factory=dict)
    scratch: Path | None = None
    last_result: Result | None = None
    elapsed_us: float = 0
    """The simulated time of all dispatches so far."""

    def load(self, key: Hashable, make: Callable[[], LoadedKernel]) -> LoadedKernel:
        kernel = self.loaded.pop(key, None) or make()
        self.loaded[key] = kernel
        if len(self.loaded) > _MOST_LOADED:
            del self.loaded[next(iter(self.loaded))]
        return kernel


_states: weakref.WeakKeyDictionary[Session, HostState] = weakref.WeakKeyDictionary()


def state() -> HostState:
    return _states.setdefault(Session.current(), HostState())


def scratch_folder() -> Path:
    """A folder that the script may write in, and that is removed with its session."""
    host = state()
    if host.scratch is None:
        host.scratch = Path(tempfile.mkdtemp(prefix="herdsim-aie-"))
        weakref.finalize(host, shutil.rmtree, host.scratch, ignore_errors=True)
    return host.scratch


def attached_device() -> Device:
    """The whole of the device that the run is on."""
    return from_name(Session.current().target(), n_cols=None)


@accepts(ignored="probe_runtime")
def get_current_device() -> Device:
    return state().device or attached_device()


def _as_device(given: Any) -> Device | None:
    if isinstance(given, AIEDevice):
        return Device(given)
    return None if given is None else expect(given, Device, "the device", "a device, such as NPU2()")


def set_current_device(device: Any) -> Device:
    """Build for this device from here on. Returns the one that was current."""
    before, state().device = get_current_device(), _as_device(device)
    return before


def resolve_target_arch(device: Any = None) -> str:
    described = _as_device(device)
    return "aie2p" if described and described.arch == AIEArch.AIE2p else "aie2"


@dataclass(frozen=True)
class KernelResult:
    """`npu_time` is the simulated latency of a dispatch, in nanoseconds."""

    npu_time: int
    trace_config: TraceConfig | None = None

    def is_success(self) -> bool:
        """A dispatch that fails raises."""
        return True

    def has_trace(self) -> bool:
        return self.trace_config is not None


class LoadedKernel(View):
    """A design on the device. Its cores, fifos and buffers go on from where the last dispatch left them."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._loaded = Loaded(program)
        self._traced_cores: Sequence[int] = ()
        self._mlir_path: str | None = None

    def dispatch(self, arguments: Sequence[Any], trace_config: TraceConfig | None = None) -> KernelResult:
        """Run the sequence once on tensors, which it updates.

        As on the device, a tensor is only bytes, and needs only those that the transfers touch.
        """
        session, parameters = Session.current(), self.program.arguments
        given = [*arguments[: len(parameters)], *[None] * (len(parameters) - len(arguments))]
        arrays = [self._bound(position, argument) for position, argument in enumerate(given)]
        result = session.run(self._loaded, arrays, raw=True)
        updates, kept = [], list(arrays)
        for position, (before, after) in enumerate(zip(arrays, result.arguments, strict=False)):
            if (buffer := parameters[position].buffer) is None:
                continue
            if self._loaded.touched.get(buffer):
                updates.append((bytes_of(before), bytes_of(after)))
                kept[position] = before.copy()
            else:
                kept[position] = after.reshape(before.shape)
        # A wrong output is explained by running again, on the arguments as they were.
        result._given = tuple(kept)
        state().last_result = result
        # Only what changed is written back, because one tensor may have been given for two arguments.
        for before, after, changed in [(before, after, before != after) for before, after in updates]:
            np.copyto(before, after, where=changed)
        state().elapsed_us += result.latency_us
        if trace_config is not None:
            expect(trace_config, TraceConfig, "`trace_config`")._record(result, self._traced_cores)
            trace_config.physical_mlir_path = self._mlir_path
        return KernelResult(round(result.latency_us * 1000), trace_config)

    def _trace_as(self, module: Module) -> None:
        """Trace the cores that the module chose, and keep its text for the script to parse the trace with."""
        path = Path(tempfile.mkdtemp(dir=scratch_folder()), "aie.mlir")
        path.write_text(str(module))
        self._traced_cores, self._mlir_path = TRACED_CORES.get(module, ()), str(path)

    def _bound(self, position: int, argument: Any) -> Any:
        if self.program.arguments[position].buffer is None:
            return argument
        if argument is None:
            return np.zeros(0, np.uint8)
        if not isinstance(argument, Tensor):
            hint = "make one with iron.tensor(array)" if isinstance(argument, np.ndarray) else ""
            raise wrong(f"argument {position} of the runtime sequence", "a tensor", argument, hint)
        return argument.data

    def _describe(self) -> str:
        return "a loaded design"


class NPUKernel(View):
    """The files that `aiecc` wrote for a design. Calling it loads them and dispatches."""

    @accepts(ignored="num_host_bos")
    def __init__(
        self,
        xclbin_path: Any = None,
        insts_path: Any = None,
        device_index: int = 0,
        kernel_name: str = "MLIR_AIE",
        trace_config: Any = None,
        elf_path: Any = None,
    ) -> None:
        self.xclbin_path, self.insts_path, self.elf_path = xclbin_path, insts_path, elf_path
        self.kernel_name, self.trace_config = kernel_name, trace_config

    def __call__(self, *arguments: Any, **_: object) -> tuple[LoadedKernel, KernelResult]:
        return HostRuntime().load_and_run(self, arguments)

    def _describe(self) -> str:
        return "an NPUKernel"


class HostRuntime(View):
    """Loads and runs `NPUKernel`s. All runtimes share the one device."""

    def device(self) -> Device:
        return attached_device()

    def load(self, npu_kernel: NPUKernel, **_: object) -> LoadedKernel:
        """The same files give the same loaded design, with the state that it has. A copy of them starts afresh."""
        kernel = expect(npu_kernel, NPUKernel, "what is loaded")
        paths = [
            path for path in (kernel.xclbin_path, kernel.insts_path, kernel.elf_path) if path is not None
        ]
        if not paths:
            raise misuse("this NPUKernel names no files")
        key = tuple((os.path.realpath(path), artifacts.written_at(path)) for path in paths)
        return state().load(
            key, lambda: LoadedKernel(Session.current().compiled(artifacts.read_design(paths)))
        )

    @accepts(ignored="fail_on_error only_if_loaded")
    def run(self, kernel_handle: LoadedKernel, args: Sequence[Any], trace_config: Any = None) -> KernelResult:
        kernel = expect(kernel_handle, LoadedKernel, "what is run", "what `load` returned")
        return kernel.dispatch(list(args), trace_config)

    def load_and_run(
        self, npu_kernel: NPUKernel, run_args: Any, **_: object
    ) -> tuple[LoadedKernel, KernelResult]:
        handle = self.load(npu_kernel)
        return handle, self.run(handle, run_args, npu_kernel.trace_config)

    def run_test(
        self, npu_kernel: NPUKernel, io_args: Any, ref: Any, verify: bool = True, verbosity: int = 0
    ) -> int:
        """Returns 0 if each argument whose position is a key of `ref` then holds that array, and else 1."""
        tensors = io_args if isinstance(io_args, list) else [io_args]
        self.load_and_run(npu_kernel, tensors)
        return int(verify and self.verify_results(tensors, ref) > 0)

    @staticmethod
    def verify_results(io_args: Sequence[Any], refs: Any = None, verbosity: int = 0) -> int:
        from herdsim.aie.checking import judge

        wrong_outputs = 0
        for position, expected in (refs or {}).items():
            if not is_integer(position) or position >= len(io_args):
                raise misuse(
                    f"there is a reference for argument {position}, and only {len(io_args)} arguments"
                )
            found, wanted = (np.asarray(array).astype(np.float64) for array in (io_args[position], expected))
            wrong_outputs += not judge(found, wanted, np.isclose(wanted, found), f"argument {position}")
        return wrong_outputs

    def cleanup(self) -> None:
        """Unload every design."""
        state().loaded.clear()

    def _describe(self) -> str:
        return "a runtime"
