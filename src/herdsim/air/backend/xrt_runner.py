"""`XRTRunner`, which runs a module on the simulator and compares its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from herdsim.air._exports import publish
from herdsim.air.backend import toolchain
from herdsim.air.backend.comparison import Expectation, Tolerance, compare
from herdsim.air.backend.xrt import XRTBackend, check_options
from herdsim.compiler.frontend.builders.types import type_mapper
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.compiler.frontend.source import user_location
from herdsim.session import Session
from herdsim.simulator.diagnostics import error

__all__ = ["XRTBackend", "XRTRunner", "type_mapper"]


class XRTRunner(PublicObject):
    """Takes the options of `XRTBackend`, and these."""

    def __init__(
        self,
        verbose: bool = False,
        *,
        perf_flops: float | None = None,
        report_precision: bool = False,
        trace_file: str = "",
        **options: Any,
    ) -> None:
        self.verbose, self.perf_flops, self.report_precision = verbose, perf_flops, report_precision
        check_options("XRTRunner", options, ("perf_flops", "report_precision", "trace_file"))
        toolchain.warn(toolchain.of_runner_options(options))
        self.backend = XRTBackend(verbose, **options)
        self.last_latency_us: float | None = None

    def run_test(
        self,
        mlir_module: Any,
        inputs: Sequence[Any],
        expected_outputs: Sequence[Any] = (),
        stochastic_expected_outputs: Sequence[dict[str, Any]] = (),
        rtol: float = 1e-3,
        atol: float = 1e-8,
        max_mismatch_percentage: float = 0,
        min_correlation: float | None = None,
        trace_file: str | None = None,
    ) -> int:
        """Run with one zeroed array after the inputs for each expected output. Returns 0 if they match, else -1."""
        toolchain.warn(toolchain.of_test(inputs, expected_outputs))
        expectations = [Expectation.whole(array) for array in expected_outputs]
        expectations = expectations or [Expectation.sampled(sample) for sample in stochastic_expected_outputs]
        if not expectations:
            raise error(
                "input", "run_test has no expected outputs, so it could check nothing", user_location()
            )
        blanks = [np.zeros(expected.shape, expected.values.dtype) for expected in expectations]
        session, backend = Session.current(), self.backend
        try:
            outputs = backend.compile_and_load(mlir_module)(*inputs, *blanks)[len(inputs) :]
        finally:
            backend.unload()
        assert backend.last_result is not None
        self.last_latency_us = latency_us = backend.last_latency_us
        if latency_us is not None:
            rate = (
                f" | Throughput: {self.perf_flops / latency_us / 1e3:.6e} GFLOP/s" if self.perf_flops else ""
            )
            print(f"Latency (us): {latency_us:.1f}{rate}")
        if session.timing_only:
            print("Timing only: the outputs were not checked.")
            return 0
        tolerance = Tolerance(rtol, atol, max_mismatch_percentage, min_correlation, self.report_precision)
        findings = [
            finding
            for number, (output, expected) in enumerate(zip(outputs, expectations, strict=True))
            if (
                finding := compare(
                    number, output, expected, tolerance, backend.last_result, len(inputs) + number
                )
            )
        ]
        session.judge(*findings, compared=bool(expectations))
        if not session.is_open:
            for diagnostic in (*backend.last_result.diagnostics, *findings):
                if diagnostic.severity != "note":
                    print(diagnostic)
        print("failed." if findings else "PASS!")
        return -1 if findings else 0


__getattr__ = publish(globals())
