"""The modules of `aie`, and the names in each. They are made when a run imports them, and so never shadow a real one.

A module has the names that any version of mlir-aie had in it.
"""

from __future__ import annotations

import typing
from types import ModuleType
from typing import Any

import numpy as np

from herdsim.aie import (
    aiecc,
    algorithms,
    application,
    checking,
    external,
    host,
    jit,
    library,
    options,
    tensors,
    tracing,
)
from herdsim.air import ir
from herdsim.air._exports import publish
from herdsim.air.dialects import arith, func, math, memref, scf, vector
from herdsim.compiler.frontend.builders import module, short_types
from herdsim.compiler.frontend.iron import (
    control,
    design,
    devices,
    explicit,
    fifos,
    functions,
    program,
    runtime,
    taps,
    transfers,
    types,
    values,
    workers,
)
from herdsim.compiler.frontend.iron.calls import flattened, refused
from herdsim.compiler.frontend.iron.dialect import array, descriptors, enums, sequence
from herdsim.compiler.frontend.iron.dialect import fifos as fifo_ops
from herdsim.simulator.diagnostics import HerdsimError

Names = dict[str, Any]


def _take(source: object, names: str) -> Names:
    """Some names of a module. `served=own` serves one under another name."""
    pairs = (name.partition("=") for name in names.split())
    return {served: getattr(source, own or served) for served, _, own in pairs}


def _all(source: Any) -> Names:
    return _take(source, " ".join(source.__all__))


def _refused(names: str, reason: str, hint: str = "") -> Names:
    return {name: refused(name, f"{reason}, which is not modelled", hint) for name in names.split()}


def _ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def _find_ops(op: Any, pred: Any, single: bool = False) -> Any:
    found: list[Any] = []
    op.operation.walk(
        lambda inner: found.append(inner.opview) if pred(inner.opview) else None, ir.WalkOrder.PRE_ORDER
    )
    return found[0] if single and found else found


def _either_buffer(*args: Any, **keywords: Any) -> Any:
    """The dialect had a `Buffer` in 2024, which `import *` would put in the place of IRON's."""
    is_dialects = bool(args) and isinstance(args[0], array.TileOp)
    return (array.shaped_buffer if is_dialects else workers.Buffer)(*args, **keywords)


_T = ModuleType("aie.extras.types")
vars(_T)["__getattr__"] = publish(vars(_T), short_types.NAMES)

_IR = _all(ir)
_ENUMERATIONS = {members.__name__: members for members in enums.ENUMERATIONS}
_BLOCK_FLOATS = _take(types, "v8bfp16ebs8 v16bfp16ebs16")
_SCRATCHPAD = _refused(
    "ScratchpadParameter ParameterScratchpad sync_parameters", "passes a value through the scratchpad"
)
_LOOPS = _take(control, "range_ _for=range_ forever_ if_ else_ yield_")
_TYPE_NAMES = _take(types, "str_to_dtype dtype_to_str")
_TILES = _take(devices, "Tile PlacementTile=Tile AnyShimTile AnyMemTile AnyComputeTile")
_DEVICES = devices.DEVICES | _TILES | _take(devices, "Device from_name")
_CURRENT_DEVICE = _take(
    host, "get_current_device ensure_current_device=get_current_device set_current_device"
)
_TENSOR_CLASSES = _take(tensors, "Tensor NpuTensor=Tensor XRTTensor=Tensor CPUOnlyTensor=Tensor")
_TENSORS = tensors.FACTORIES | {"tensor": tensors.tensor, "ceildiv": _ceildiv}
_RUNTIMES = _take(
    host, "HostRuntime XRTHostRuntime=HostRuntime CachedXRTRuntime=HostRuntime KernelResult NPUKernel"
)
_JIT = _take(
    jit,
    """jit compileconfig=jit CallableDesign CompilableDesign=CallableDesign CompileTime Compile=CompileTime In Out
    InOut compile_context get_compile_arg""",
)
_KERNELS = _take(functions, "Kernel BaseKernel=Kernel") | _take(external, "ExternalFunction")
_BUFFERS = _take(workers, "Buffer GlobalBuffer=Buffer LocalBuffer")
_WORKERS = _take(workers, "Worker WorkerRuntimeBarrier")
_RUNTIME = (
    _take(runtime, "Runtime")
    | _take(transfers, "RuntimeData Task TaskGroup")
    | _take(fifos, "RuntimeEndpoint")
    | {"IronRuntimeError": HerdsimError}
    | _SCRATCHPAD
)
_DATAFLOW = (
    _take(fifos, "ObjectFifo ObjectFifoHandle ObjectFifoLink")
    | _take(devices, "ObjectFifoEndpoint=Endpoint")
    | _take(
        explicit, "CascadeFlow Flow PacketDest PacketFlow Acquire Release Bd BdIteration DmaChannel TileDma"
    )
    | dict.fromkeys(("StreamDims", "PadDims"), list[typing.Sequence[int]])
)
_ALGORITHMS = _take(
    algorithms,
    """transform transform_binary transform_parallel transform_parallel_binary for_each reduce
    transform_typed=transform transform_binary_typed=transform_binary transform_parallel_typed=transform_parallel
    transform_parallel_binary_typed=transform_parallel_binary for_each_typed=for_each reduce_typed=reduce
    row_at_a_time row_at_a_time_tiled row_at_a_time_with_skip sliding_3row""",
)
_AIE = (
    _take(typing, "Any Dict List Tuple Union")
    | _IR
    | _ENUMERATIONS
    | {"T": _T, "np": np, "Buffer": _either_buffer}
    | _take(func, "FuncOp")
    | _take(values, "constant")
    | _take(functions, "external_func call")
    | _take(devices, "get_target_model=TargetModel")
    | _take(fifo_ops, "object_fifo object_fifo_link")
    | _take(descriptors, "mem memtile_dma shim_mem bds dma another_bd dma_start dma_bd dma_bd_packet next_bd")
    | _take(
        array,
        """device tile logical_tile core buffer lock use_lock flow packetflow cascade_flow event
        shim_dma_allocation end EndOp=end npu_write_rtp=npu_rtp_write""",
    )
    | _refused(
        "switchbox shim_mux connect", "routes a switch by hand", "state a flow, and it is routed for you"
    )
    | _refused("external_buffer", "declares host memory outside a runtime sequence")
    | _refused("put_stream get_stream put_cascade get_cascade", "moves a word through a core's own port")
    | _refused("bd_chain", "declares descriptors for reuse", "use dma_configure_task_for")
    | _refused("trace", "configures a trace unit")
)
_AIEX = (
    _ENUMERATIONS
    | _BLOCK_FLOATS
    | {"T": _T, "np": np}
    | _take(array, "npu_rtp_write EndOp=end")
    | _take(descriptors, "bds dma_bd")
    | _take(
        sequence,
        """runtime_sequence npu_dma_memcpy_nd NpuDmaMemcpyNd=npu_dma_memcpy_nd dma_wait npu_dma_wait npu_sync
        dma_configure_task dma_configure_task_for shim_dma_bd shim_dma_single_bd_task dma_start_task dma_await_task
        dma_free_task set_lock set_lock_value=set_lock""",
    )
    | _refused(
        "npu_write32 npu_maskwrite32 npu_blockwrite npu_writebd npu_address_patch npu_push_queue",
        "writes a register of the array",
        "use npu_dma_memcpy_nd or a DMA task",
    )
    | _refused("dma_start_bd_chain dma_start_bd_chain_for", "starts a bd_chain", "use dma_configure_task_for")
    | _refused("npu_load_pdi", "changes the design within a dispatch")
)

# Each row lists modules that have the same names.
_ROWS: dict[str, Names] = {
    "ir": _IR,
    "dialects.aie dialects._aie_ops_gen": _AIE,
    "dialects.aiex dialects._aiex_ops_gen": _AIEX,
    "dialects._aie_enum_gen": _ENUMERATIONS,
    **{
        one.__name__.removeprefix("herdsim.air."): _all(one)
        for one in (arith, func, math, memref, scf, vector)
    },
    "extras.context": _take(design, "mlir_mod_ctx"),
    "extras.meta": _take(module, "region_op"),
    "extras.types": short_types.NAMES,
    "extras.util": {"find_ops": _find_ops} | _take(types, "np_dtype_to_mlir_type=mlir_type"),
    "extras.dialects.arith extras.dialects.ext.arith": _all(arith)
    | _take(values, "constant index_cast ScalarValue Scalar=ScalarValue"),
    "extras.dialects.memref extras.dialects.ext.memref": _all(memref)
    | _take(values, "load store view MemRefValue MemRef=MemRefValue"),
    "helpers.dialects.scf helpers.dialects.ext.scf extras.dialects.scf extras.dialects.ext.scf": _LOOPS,
    "helpers.dialects.func helpers.dialects.ext.func extras.dialects.func extras.dialects.ext.func": _take(
        functions, "func call"
    ),
    "helpers.taplib helpers.taplib.tap helpers.taplib.tas helpers.taplib.tensortiler2d": _take(
        taps, "TensorAccessPattern TensorAccessSequence TensorTiler2D"
    ),
    "helpers.taplib.utils": {"ceildiv": _ceildiv},
    "helpers.util": _BLOCK_FLOATS
    | {"flatten_fn_args": flattened}
    | _take(
        types,
        """np_ndarray_type_get_shape=shape_of np_ndarray_type_get_dtype=dtype_of np_dtype_to_mlir_type=mlir_type
        np_ndarray_type_to_memref_type=mlir_type try_convert_np_type_to_mlir_type=mlir_type""",
    ),
    "iron": _DATAFLOW
    | _BUFFERS
    | _WORKERS
    | _RUNTIME
    | _KERNELS
    | _JIT
    | _TENSORS
    | _TYPE_NAMES
    | _CURRENT_DEVICE
    | _take(workers, "Lock")
    | _take(program, "Program"),
    """iron.algorithms iron.algorithms._transform iron.algorithms.transform iron.algorithms.for_each
    iron.algorithms.reduce iron.algorithms.conv_pipeline""": _ALGORITHMS,
    "iron.buffer iron.globalbuffer iron.localbuffer": _BUFFERS,
    "iron.config": _CURRENT_DEVICE,
    "iron.controlflow": _LOOPS,
    """iron.dataflow iron.dataflow.objectfifo iron.dataflow.endpoint iron.dataflow.flow iron.dataflow.cascadeflow
    iron.dataflow.tile_dma""": _DATAFLOW,
    "iron.device iron.device.device iron.device.tile": _DEVICES,
    "iron.dtype": _TYPE_NAMES,
    "iron.kernel": _KERNELS,
    """iron.kernels iron.kernels.activation iron.kernels.conv iron.kernels.eltwise iron.kernels.linalg
    iron.kernels.reduce iron.kernels.vision""": library.FACTORIES | library.REFERENCES,
    "iron.kernels._common": _take(
        external,
        """_make_extern=make_extern _default_source_path=default_source_path _kernel_source=kernel_source
        _detect_arch=detect_arch _include_dirs=include_dirs""",
    ),
    "iron.lock": _take(workers, "Lock"),
    "iron.placers": _take(devices, "Placer SequentialPlacer"),
    "iron.program": _take(program, "Program"),
    "iron.resolvable": _take(design, "Resolvable"),
    "iron.runtime iron.runtime.runtime iron.runtime.data iron.runtime.endpoint iron.runtime.taskgroup": _RUNTIME,
    "iron.scratchpad_parameter utils.hostruntime.xrtruntime.parameter_scratchpad": _SCRATCHPAD,
    "iron.worker": _WORKERS,
    "compiler.aiecc.main": _take(aiecc, "run"),
    "utils": _TENSORS
    | _CURRENT_DEVICE
    | _RUNTIMES
    | _take(tracing, "TraceConfig")
    | {
        "DefaultNPURuntime": host.HostRuntime(),
        "_get_default_npu_runtime": host.HostRuntime,
        "cleanup_npu_runtime": host.HostRuntime().cleanup,
        "DEFAULT_TENSOR_CLASS": tensors.Tensor,
        "has_xrt": True,
        "has_hrx": False,
    },
    "utils.benchmark": _take(checking, "run_iters print_benchmark BenchmarkResult Stats"),
    "utils.callabledesign utils.jit utils.compile.jit utils.compile.jit.markers": _JIT,
    "utils.compile utils.compile.utils iron.compile": _take(host, "resolve_target_arch")
    | _take(aiecc, "compile_mlir_module"),
    "utils.config": _take(external, "root_path cxx_header_path"),
    "utils.hostruntime": _CURRENT_DEVICE | _TENSOR_CLASSES,
    "utils.hostruntime.argparse": _take(
        options, "add_compile_args add_benchmark_args add_trace_arg add_runtime_args device_from_args"
    ),
    "utils.hostruntime.cli": _take(options, "run_design_cli"),
    "utils.hostruntime.hostruntime utils.hostruntime.xrtruntime.hostruntime utils.npukernel": _RUNTIMES,
    "utils.hostruntime.tensor_class utils.hostruntime.xrtruntime.tensor": _TENSOR_CLASSES,
    "utils.test": _take(options, "create_default_argparser parse_args create_npu_kernel"),
    """utils.trace utils.trace.config utils.trace.events utils.trace.parse utils.trace.setup utils.trace.utils
    utils.trace_events_enum""": tracing.NAMES,
    "utils.verify": _take(checking, "assert_pass assert_close_with_benchmark count_mismatches nearly_equal"),
    "utils.xrt": _take(application, "AIE_Application setup_aie execute setup_and_run_aie")
    | _refused("extract_trace write_out_trace", "reads a hardware trace"),
}

MODULES: dict[str, Names] = {f"aie.{name}": names for row, names in _ROWS.items() for name in row.split()}


def has_module(name: str) -> bool:
    return name in MODULES or any(known.startswith(f"{name}.") for known in MODULES)


class _Module(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the module `algorithms.reduce` leaves the function `algorithms.reduce` where it is."""
        if not (isinstance(value, _Module) and name in vars(self)):
            super().__setattr__(name, value)


def make_module(name: str) -> ModuleType:
    """A new module with its names. One that has no row only holds other modules."""
    made = _Module(name)
    vars(made)["__getattr__"] = publish(vars(made), MODULES.get(name, {}))
    return made
