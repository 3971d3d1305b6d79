"""`XRTBackend`, which compiles and runs on the simulator."""

import functools
import inspect
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from herdsim.air._exports import publish
from herdsim.air.backend import toolchain
from herdsim.air.backend.abc import AirBackend, AirBackendError
from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.builders.errors import unsupported
from herdsim.compiler.frontend.lacking import PublicObject, public, refuse_unknown_keywords
from herdsim.compiler.frontend.source import user_location
from herdsim.compiler.ir.ops import Op
from herdsim.compiler.lowering.attributes import TILE_SIZES
from herdsim.compiler.passes.host_interface import unused_last_scalars, with_outputs_as_arguments
from herdsim.compiler.pipeline import entry_function
from herdsim.compiler.restrictions.rule import BF16_EMULATION
from herdsim.loaded import Loaded
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic, InputError
from herdsim.simulator.program.model import Program
from herdsim.simulator.report.result import Result
from herdsim.sources import module_of, target_name

__all__ = [
    "AirBackend",
    "AirBackendError",
    "XRTBackend",
    "XRTCompileArtifact",
    "detect_target_device",
    "get_shared_device",
]

# These steer only code generation, the host's handle on the NPU, or its timing loop.
_WITHOUT_EFFECT = frozenset(
    """omit_while_true_loop lower_linalg_to_func derive_library_call air_loop_fusion
    channel_multiplexing use_lock_race_condition_fix use_lock_race_condition_fix_v2 coalesce_shim_dma trace_offset
    trace_size kernel_name kernel_id xclbin_input debug_ir emit_txn_cpp bf16_emulation n_warmup_iters
    fuse_sequential_loops use_lock_race_condition_fix_auto allow_deadlock_prone_routing device""".split()  # noqa: SIM905
)
_HANDLES = ("device", "context", "kernel", "xclbin", "elf", "bo_instr", "instr_v")
_PINGPONG = {"": (), "all": ("double-buffer",), "L1": ("double-buffer-l1",), "L2": ("double-buffer-l2",)}


def _misuse(message: str, hint: str = "") -> AirBackendError:
    return AirBackendError(Diagnostic("error", "input", message, user_location(), (), hint))


def _tile_sizes(given: Any) -> list[int]:
    try:
        sizes = [operator.index(size) for size in given or ()]
    except TypeError:
        sizes = [-1]
    if sizes != [0] and min(sizes, default=1) < 1:
        raise _misuse(
            f"runtime_loop_tiling_sizes is {given!r}", "give a list of positive sizes, as in [4, 4]"
        )
    return sizes


def _with_tile_sizes(module: Op, sizes: Sequence[int]) -> Op:
    """A copy whose launches carry the sizes. Without any, a launch keeps its own or is not tiled."""
    if not any(op.name == "air.launch" and op.group("sizes") for op in module.walk()):
        return module
    module = module.clone()
    for op in module.walk():
        if op.name == "air.launch" and (sizes or TILE_SIZES not in op.attributes):
            # On the op, a single size would stand for every dimension.
            op.attributes[TILE_SIZES] = (*sizes, 1) if any(sizes) else (0,)
    return module


def detect_target_device(verbose: bool = False, default: str = "npu1") -> str:
    return ambient.target()


@functools.cache
def get_shared_device(index: int = 0) -> object:
    """The one handle on an NPU that backends may share through `device=`. They share the simulator regardless."""
    from herdsim.pyxrt import device

    return device(index)


@dataclass
class XRTCompileArtifact(PublicObject):
    """Names the compiled files. `program` is what runs, and without one it is read from the files."""

    output_binary: str = ""
    kernel: str = ""
    insts: str | None = None
    txn_header: str | None = None
    host_dir: str | None = None
    _: KW_ONLY
    program: Program | None = None
    optional: int = 0
    """How many of the last arguments a caller may leave out: unused scalars, and what the function returned."""
    unloadable: tuple[toolchain.Rejection, ...] = ()
    written: int | None = None
    """Stands for what was written to the files, to tell whether they still hold it."""

    @property
    def files(self) -> list[str]:
        """An ELF has its instructions in it."""
        has_instructions = self.insts and not str(self.output_binary).endswith(".elf")
        return [self.output_binary, *([str(self.insts)] if has_instructions else [])]


# A dataclass gets its constructor only after PublicObject has guarded the methods.
XRTCompileArtifact.__init__ = public(XRTCompileArtifact.__init__)  # type: ignore[method-assign]


class XRTBackend(AirBackend, PublicObject):
    """Takes upstream's options, and `reuse_buffers`. What upstream would reject runs here, with a warning."""

    def __init__(
        self,
        verbose: bool = False,
        target_device: str | None = None,
        *,
        omit_pingpong: str | bool = "",
        omit_auto_broadcast: bool = False,
        runtime_loop_tiling_sizes: Sequence[int] = (),
        output_format: str = "xclbin",
        instance_name: str = "",
        num_device_cols: int = 0,
        stack_size: int | None = None,
        n_perf_iters: int = 0,
        reuse_buffers: bool = False,
        **others: Any,
    ) -> None:
        check_options("XRTBackend", others)
        if isinstance(omit_pingpong, bool) or omit_pingpong is None:
            omit_pingpong = "all" if omit_pingpong else ""
        if omit_pingpong not in _PINGPONG:
            raise _misuse(f"omit_pingpong is {omit_pingpong!r}", 'give "", "L1", "L2" or "all"')
        self.runtime_loop_tiling_sizes = _tile_sizes(runtime_loop_tiling_sizes)
        vars(self).update({name: value for name, value in others.items() if name != "device" or value})
        self.verbose, self.target_device = verbose, target_device
        self.omit_pingpong, self.omit_auto_broadcast = omit_pingpong, omit_auto_broadcast
        self.output_format, self.instance_name = output_format, instance_name
        self.num_device_cols, self.stack_size = num_device_cols, stack_size
        self.n_perf_iters, self.reuse_buffers = n_perf_iters, reuse_buffers
        self.last_latency_us: float | None = None
        self.last_result: Result | None = None
        self._loaded: Loaded | None = None
        self._make_handles: Callable[[], dict[str, Any]] = dict
        toolchain.warn(toolchain.of_options(self))

    def __getattr__(self, name: str) -> Any:
        """The handles of `pyxrt` are made when a script first asks for one. They are None while nothing is loaded."""
        if name in _HANDLES:
            return self._make_handles().get(name)
        return super().__getattr__(name)

    @property
    def currently_loaded(self) -> bool:
        return self._loaded is not None

    def compile(
        self,
        air_module: Any,
        output_binary_name: str = "air",
        kernel: str = toolchain.DEFAULT_KERNEL,
        insts: str = "air.insts.bin",
    ) -> XRTCompileArtifact:
        """Compile, and write the files that the artifact names. Another process can load them, or copies of them."""
        from herdsim.air.backend import binaries

        artifact = self._compile(air_module, output_binary_name, kernel, insts)
        assert artifact.program is not None
        if self.output_format == "elf":
            kernels = [f"main:{self.instance_name or artifact.program.name}"]
        else:
            own = vars(self).get("kernel_name") or toolchain.DEFAULT_KERNEL
            kernels = [*binaries.kernels_in(vars(self).get("xclbin_input")), own]
        if self.output_format != "none":
            artifact.written = binaries.write(artifact.program, kernels, artifact.optional, artifact.files)
        return artifact

    def _compile(
        self, air_module: Any, output_binary_name: str, kernel: str, insts: str
    ) -> XRTCompileArtifact:
        module, session = module_of(air_module), Session.current()
        narrowed = re.fullmatch(r"(npu\d)_(\d)col", self.target_device or "")
        target = narrowed[1] if narrowed else None if self.target_device == "auto" else self.target_device
        if session.device and target and target not in (session.device.name, target_name(session.device)):
            message = (
                f"the script asks for {target}, and runs on {session.device.name} because that was chosen"
            )
            session.record(Diagnostic("note", "device", message, user_location()))
        functions = [op.attr("sym_name") for op in module.walk() if op.name == "func.func" and op.body.ops]
        toolchain.warn([toolchain.STILL_LOADED] * self.currently_loaded)
        toolchain.warn(toolchain.of_compiling(self, air_module, session.device_for(target), functions))
        if vars(self).get("bf16_emulation"):
            module = module.clone()
            module.attributes[BF16_EMULATION] = True
        if object_file := vars(self).get("lower_linalg_to_func"):
            from herdsim.air.backend.library import with_library_calls

            derive = vars(self).get("derive_library_call")
            architecture = session.device_for(target).architecture
            module = with_library_calls(module, str(object_file), architecture, derive_names=bool(derive))
        name = self.instance_name if self.output_format == "elf" and self.instance_name in functions else None
        with session.recording_errors(user_location()):
            function = entry_function(module, name)
            module, returned = with_outputs_as_arguments(module, function)
        program = session.compile(
            _with_tile_sizes(module, self.runtime_loop_tiling_sizes),
            device=target,
            function=name,
            without=_PINGPONG[self.omit_pingpong] + ("broadcast",) * bool(self.omit_auto_broadcast),
            reuse_buffers=self.reuse_buffers,
            stack_bytes=self.stack_size,
            columns=self.num_device_cols or (int(narrowed[2]) if narrowed else None),
            # The main sequence that AIRRtToNpuPass.cpp writes for an ELF configures the device in every dispatch.
            reloads=self.output_format == "elf",
        )
        if self.output_format == "elf" and self.instance_name:
            kernel = f"main:{self.instance_name}"
        suffix = self.output_format if self.output_format in ("elf", "txn", "pdi") else "xclbin"
        return XRTCompileArtifact(
            f"{output_binary_name}.{suffix}",
            kernel,
            None if vars(self).get("emit_txn_cpp") else insts,
            program=program,
            optional=returned or unused_last_scalars(function),
            unloadable=tuple(toolchain.of_loading(self, kernel)),
        )

    def load(self, artifact: XRTCompileArtifact) -> Callable[..., tuple[Any, ...]]:
        """A callable that takes every buffer as raw bytes, and returns a flat copy of each after the run.

        A scalar argument is a Python int, and comes back as it is. Unless the design is an ELF, what the tiles
        hold carries over from one call to the next, until `unload`.
        """
        if not isinstance(artifact, XRTCompileArtifact):
            raise unsupported("only an XRTCompileArtifact can be loaded", "pass what compile returns")
        program, optional = _design_of(artifact)
        toolchain.warn([*[toolchain.STILL_LOADED] * self.currently_loaded, *artifact.unloadable])
        self._loaded = loaded = Loaded(program)
        self._make_handles = functools.cache(lambda: _handles(loaded, optional, artifact.output_binary))
        plain_xclbin = str(artifact.output_binary).endswith(".xclbin") and artifact.insts is not None

        def invoke(*arguments: Any) -> tuple[Any, ...]:
            session = Session.current()
            if not 0 <= len(program.arguments) - len(arguments) <= optional:
                names = (
                    a.register if a.buffer is None else program.buffers[a.buffer].name
                    for a in program.arguments
                )
                raise _misuse(
                    f"{program.name} takes {len(program.arguments)} arguments, and got {len(arguments)}",
                    f"pass an array for each input and each output: {', '.join(names) or 'there are none'}",
                )
            toolchain.warn([toolchain.UNLOADED] * (not self.currently_loaded))
            toolchain.warn(toolchain.of_calling(arguments, plain_xclbin=plain_xclbin))
            self.last_result = None  # Its buffers need not outlast the start of the next run.
            self.last_result = result = session.run(loaded, arguments, raw=True)
            self.last_latency_us = result.latency_us if self.n_perf_iters else None
            if not session.timing_only:
                return result.arguments[: len(arguments)]
            return tuple(
                given if isinstance(given, int) else np.array(given).reshape(-1) for given in arguments
            )

        return invoke

    def compile_and_load(self, module: Any) -> Callable[..., tuple[Any, ...]]:
        return self.load(self._compile(module, "air", toolchain.DEFAULT_KERNEL, "air.insts.bin"))

    def compile_from_torch_mlir(self, *args: Any, **kwargs: Any) -> None:
        raise unsupported("compiling from torch-mlir is not modelled")

    def unload(self) -> None:
        if self._loaded is not None:
            self._loaded.unload()
        self._loaded, self._make_handles = None, dict


def _design_of(artifact: XRTCompileArtifact) -> tuple[Program, int]:
    """The program to run, and how many of its arguments are optional."""
    if artifact.program is not None:
        if artifact.written is not None:
            from herdsim.air.backend.binaries import overwritten

            toolchain.warn(overwritten(artifact.files, artifact.written))
        return artifact.program, artifact.optional
    from herdsim.artifacts import read_artifact

    try:
        stored = read_artifact(artifact.files)
    except InputError as problem:
        raise AirBackendError(problem.diagnostic) from None
    return Session.current().stored(stored.program), stored.optional


def _handles(loaded: Loaded, optional: int, binary: str) -> dict[str, Any]:
    from herdsim.air.backend.binaries import handles

    return handles(loaded, optional, is_elf=str(binary).endswith(".elf"))


def check_options(owner: str, given: Iterable[str], own: Iterable[str] = ()) -> None:
    """Refuse an option that neither the backend nor `owner` has, even if the script catches the error."""
    named = inspect.signature(XRTBackend).parameters.keys() - {"others"}
    with Session.current().recording_errors(user_location()):
        refuse_unknown_keywords(owner, given, sorted({*named, *_WITHOUT_EFFECT, *own}))


__getattr__ = publish(globals())
