"""The command-line options that IRON's scripts share, and the choice between printing, compiling and running."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

from herdsim.aie import host
from herdsim.aie.tracing import TraceConfig
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.iron.devices import Device, from_name

Parser = argparse.ArgumentParser


def _add(parser: Parser, flags: str, default: Any, meaning: str, **more: Any) -> None:
    """An option whose type is that of its default. One whose default is False is a switch."""
    kind = {"action": "store_true"} if default is False else {"type": int if type(default) is int else str}
    parser.add_argument(*flags.split(), default=default, help=meaning, **kind | more)


@accepts()
def add_compile_args(
    parser: Parser,
    *,
    with_dev: bool = True,
    dev_choices: Sequence[str] = ("npu", "npu2"),
    default_dev: str | None = None,
    short_dev: str | None = "-d",
    with_elf: bool = False,
    with_full_elf: bool = False,
    with_pdi: bool = False,
    with_emit_mlir: bool = False,
) -> None:
    if with_dev:
        _add(
            parser,
            f"{short_dev or ''} --dev",
            default_dev,
            "the device to build for",
            choices=list(dev_choices),
        )
    if with_emit_mlir:
        _add(parser, "--emit-mlir", False, "print the module")
    files = {"xclbin": True, "insts": True, "elf": with_elf, "full-elf": with_full_elf, "pdi": with_pdi}
    for kind in filter(files.get, files):
        _add(parser, f"--{kind}-path", None, f"compile, and write the {kind} file here")


@accepts()
def add_benchmark_args(parser: Parser, *, default_warmup: int = 2, default_iters: int = 5) -> None:
    _add(parser, "-w --warmup", default_warmup, "dispatches before the timed ones")
    _add(parser, "-i --iters", default_iters, "timed dispatches")


@accepts()
def add_trace_arg(parser: Parser, *, with_short: bool = True, default: int = 0) -> None:
    _add(parser, "-t --trace_size" if with_short else "--trace_size", default, "bytes of hardware trace")


def _add_host_options(parser: Parser, xclbin: str, instructions: str) -> None:
    _add(parser, xclbin, None, "the xclbin to load", required=True)
    _add(parser, instructions, "instr.txt", "the instruction file")
    _add(parser, "-k --kernel", "MLIR_AIE", "the kernel's name in the xclbin")
    _add(parser, "-v --verbosity", 0, "how much to print")
    _add(parser, "--trace-file --trace_file", "trace.txt", "the file for the hardware trace")
    _add(parser, "--enable-ctrl-pkts", False, "read trace registers with control packets")


def _add_sizes(parser: Parser, *, with_short: bool) -> None:
    for short, name in (("-i1s", "in1"), ("-i2s", "in2"), ("-os", "out")):
        _add(parser, f"{short * with_short} --{name}-size --{name}_size", 0, f"bytes of the buffer {name}")


@accepts()
def add_runtime_args(parser: Parser, *, with_io_sizes: bool = False, with_benchmark: bool = False) -> None:
    _add_host_options(parser, "--xclbin", "--instr")
    parser.add_argument(
        "--verify", action=argparse.BooleanOptionalAction, default=True, help="check the output"
    )
    _add(parser, "--ddr-id", 4, "the argument that takes the hardware trace")
    add_trace_arg(parser)
    if with_io_sizes:
        _add_sizes(parser, with_short=False)
    if with_benchmark:
        add_benchmark_args(parser)


def create_default_argparser() -> Parser:
    """The options of a host, as they were until mid-2026."""
    parser = Parser()
    _add_host_options(parser, "-x --xclbin", "-i --instr")
    _add_sizes(parser, with_short=True)
    _add(parser, "--verify", True, "check the output")
    _add(parser, "--iters", 1, "timed dispatches")
    _add(parser, "--warmup", 0, "dispatches before the timed ones", dest="warmup_iters")
    _add(parser, "-t --trace-sz --trace_sz", 0, "bytes of hardware trace", dest="trace_size")
    _add(parser, "--trace-after-output", False, "put the hardware trace after the output")
    return parser


def parse_args(args: Sequence[str]) -> argparse.Namespace:
    return create_default_argparser().parse_args(args)


def create_npu_kernel(opts: Any) -> Any:
    """Add `npu_kernel` to the parsed options of a host."""
    size = getattr(opts, "trace_size", 0)
    tracing = TraceConfig(size, getattr(opts, "trace_file", "trace.txt")) if size > 0 else None
    opts.npu_kernel = host.NPUKernel(opts.xclbin, opts.instr, kernel_name=opts.kernel, trace_config=tracing)
    return opts


@accepts()
def device_from_args(args: Any, *, dev_attr: str = "dev", n_cols: Any = "auto") -> Device | None:
    """The device that the options name. "auto" takes `args.n_cols` columns, or else one."""
    name = getattr(args, dev_attr)
    return name and from_name(
        name, n_cols=(getattr(args, "n_cols", None) or 1) if n_cols == "auto" else n_cols
    )


@accepts()
def run_design_cli(
    design: Any,
    opts: Any,
    *,
    compile_kwargs: Any,
    run_and_verify: Callable[[Any], Any] | None = None,
    device: Any = None,
    emit_mlir: Callable[[Any], Any] | None = None,
    validate: Callable[[Any], Any] | None = None,
) -> None:
    """Print a jit design, write its files or run it, as the options say.

    `compile_kwargs` and `device` may be functions of the options.
    """

    def from_options(given: Any) -> Any:
        return given(opts) if callable(given) else given

    if getattr(opts, "dev", None) is None:
        opts.dev = host.get_current_device().preset.replace("npu1", "npu")
    host.set_current_device(from_name(opts.dev) if device is None else from_options(device))
    if validate is not None:
        validate(opts)
    paths = [getattr(opts, f"{kind}_path", None) for kind in ("xclbin", "insts", "elf", "full_elf", "pdi")]
    if getattr(opts, "emit_mlir", False):
        if emit_mlir is None:
            print(design.specialize(**from_options(compile_kwargs)).as_mlir())
        else:
            emit_mlir(opts)
    elif paths[0] or paths[3]:
        design.specialize(**from_options(compile_kwargs)).compile(*paths)
    elif run_and_verify is None:
        printing = "--emit-mlir, or " if hasattr(opts, "emit_mlir") else ""
        sys.exit(f"this design has no host in Python: give it {printing}--xclbin-path and --insts-path")
    else:
        run_and_verify(opts)
