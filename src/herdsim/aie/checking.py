"""The host's helpers for checking outputs and for timing dispatches. Every time is simulated time."""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from herdsim.aie import host
from herdsim.compiler.frontend.builders.errors import as_int, misuse
from herdsim.compiler.frontend.iron.calls import accepts
from herdsim.compiler.frontend.source import user_location
from herdsim.session import Session
from herdsim.simulator.diagnostics import Diagnostic

_RTOL = 0.128
_SINGLE = np.finfo(np.float32)
_EXPLAIN = "--explain NAME[INDEX] follows an element of a dispatch's argument back to its inputs"


def judge(found: Any, wanted: Any, agrees: NDArray[np.bool_], subject: str) -> bool:
    """Whether an output passes. If it does not, the run has a `mismatch`, with the first element that differs."""
    session = Session.current()
    if session.timing_only:
        return True
    session.judge(compared=True)
    if agrees.all():
        return True
    first = np.unravel_index(np.argmin(agrees), agrees.shape)
    values = [np.broadcast_to(array, agrees.shape)[first] for array in (found, wanted)]
    message = (
        f"{subject} is wrong in {np.count_nonzero(~agrees):,} of {agrees.size:,} elements\n"
        f"the first is {list(map(int, first))}, which holds {values[0]} in the place of {values[1]}"
    )
    mismatch = Diagnostic("error", "mismatch", message, user_location(), hint=_EXPLAIN)
    session.judge(_with_chain(mismatch, found, agrees))
    return False


def _with_chain(mismatch: Diagnostic, found: Any, agrees: NDArray[np.bool_]) -> Diagnostic:
    """Follow a wrong element back, if what was checked is an argument of the last dispatch as that left it."""
    from herdsim.simulator.debug.accounts import explain_mismatch, position_holding

    result = host.state().last_result
    position = None if result is None or np.size(found) != agrees.size else position_holding(result, found)
    if result is None or position is None:
        return mismatch
    return explain_mismatch(mismatch, result, position, np.flatnonzero(~agrees), np.flatnonzero(agrees))


def nearly_equal(a: Any, b: Any, *, rtol: float = _RTOL, atol: float | None = None) -> NDArray[np.bool_]:
    """For each pair, whether they are equal or differ by less than the larger of `atol` and `rtol` x (|a| + |b|)."""
    first, second = np.asarray(a, np.float32), np.asarray(b, np.float32)
    with np.errstate(all="ignore"):
        allowed = rtol * np.minimum(abs(first) + abs(second), _SINGLE.max)
        return (first == second) | (
            abs(first - second) < np.maximum(allowed, _SINGLE.tiny if atol is None else atol)
        )


def _agreement(actual: Any, ref: Any, rtol: float, atol: float | None, stops: bool) -> NDArray[np.bool_]:
    """The verdicts on the elements that IRON compares. With `stops`, those end at the first NaN or infinity."""
    found, wanted = (np.asarray(array, np.float32).reshape(-1) for array in (actual, ref))
    if found.size != wanted.size:
        raise misuse(f"an output of {found.size:,} elements is compared with a reference of {wanted.size:,}")
    agrees = nearly_equal(found, wanted, rtol=rtol, atol=atol)
    finite = np.isfinite(found) & np.isfinite(wanted)
    if not stops or finite.all():
        return agrees
    stop = int(np.argmin(finite))
    hidden = np.count_nonzero(~(agrees | (np.isnan(found) & np.isnan(wanted)))[stop:])
    if hidden and agrees[:stop].all() and not Session.current().timing_only:
        holder, value = ("reference", wanted[stop]) if np.isfinite(found[stop]) else ("output", found[stop])
        message = (
            f"this check passes only because it stops at element {stop:,}, where the {holder} holds {value}\n"
            f"{hidden:,} of the {found.size - stop:,} elements from there on are wrong"
        )
        hint = (
            "check `np.isfinite(output).all()` first, or use count_mismatches(..., stop_at_nonfinite=False)"
        )
        Session.current().judge(Diagnostic("warning", "mismatch", message, user_location(), hint=hint))
    return agrees[:stop]


@accepts()
def count_mismatches(
    actual: Any, ref: Any, *, rtol: float = _RTOL, atol: float | None = None, stop_at_nonfinite: bool = True
) -> tuple[int, int]:
    """How many elements differ, and how many were compared."""
    agrees = _agreement(actual, ref, rtol, atol, stop_at_nonfinite)
    return int(np.count_nonzero(~agrees)), agrees.size


@accepts()
def assert_pass(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    fail_msg: str | None = None,
    print_pass: bool = True,
) -> None:
    """End the script unless the two agree: exactly, if there is no tolerance."""
    found, wanted = np.asarray(actual), np.asarray(expected)
    if rtol is None and atol is None:
        if found.shape != wanted.shape:
            sys.exit(f"FAIL! the output has the shape {found.shape}, and the reference {wanted.shape}")
        agrees = np.asarray(found == wanted)
    else:
        agrees = _agreement(found, wanted, _RTOL if rtol is None else rtol, atol, True)
        found, wanted = (array.reshape(-1)[: agrees.size] for array in (found, wanted))
    if not judge(found, wanted, agrees, "the output"):
        sys.exit(f"FAIL! {fail_msg or ''}".strip())
    if print_pass:
        _print_pass()


def _print_pass() -> None:
    print("Timing only: the outputs were not checked." if Session.current().timing_only else "PASS!")


@dataclass
class Stats:
    avg_us: float
    min_us: float
    max_us: float


@dataclass
class BenchmarkResult:
    """`e2e` covers all the dispatches of a call, and `npu` the one whose result it returned."""

    e2e: Stats
    npu: Stats | None


def _stats(times_us: Sequence[float]) -> Stats:
    return Stats(statistics.fmean(times_us), min(times_us), max(times_us))


def run_iters(
    fn: Callable[..., Any], *args: Any, warmup: int = 0, iters: int = 1, **kwargs: Any
) -> BenchmarkResult:
    """Call a function `warmup` times, and then time it `iters` times."""
    for _ in range(as_int(warmup, "`warmup`", 0)):
        fn(*args, **kwargs)
    whole_us, npu_us, clock = [], [], host.state()
    for _ in range(as_int(iters, "`iters`", 1)):
        start_us = clock.elapsed_us
        returned = fn(*args, **kwargs)
        whole_us.append(clock.elapsed_us - start_us)
        result = returned[1] if isinstance(returned, tuple) and len(returned) > 1 else returned
        if isinstance(result, host.KernelResult):
            npu_us.append(result.npu_time / 1000)
    return BenchmarkResult(_stats(whole_us), _stats(npu_us) if npu_us else None)


def print_benchmark(result: BenchmarkResult) -> None:
    for label, times in (("NPU time    ", result.npu), ("End-to-end  ", result.e2e)):
        if times is not None:
            print(f"{label} (avg/min/max us): {times.avg_us:.1f} / {times.min_us:.1f} / {times.max_us:.1f}")


@accepts(ignored="mismatch_indices")
def assert_close_with_benchmark(
    actual: Any,
    expected: Any,
    *,
    bench: BenchmarkResult,
    ops: float | None = None,
    gflops_fmt: str = ".2f",
    float_rtol: float = 0.05,
    float_atol: float = 0.5,
    fail_msg: str | None = None,
) -> None:
    """Check integers exactly and floats within the tolerances, and then print the times."""
    rtol, atol = (None, None) if np.asarray(expected).dtype.kind in "iu" else (float_rtol, float_atol)
    assert_pass(actual, expected, rtol=rtol, atol=atol, fail_msg=fail_msg, print_pass=False)
    print()
    print_benchmark(bench)
    if ops is not None and bench.npu is not None:
        print(f"NPU GFLOPS                   : {ops / bench.npu.avg_us / 1000:{gflops_fmt}}")
    _print_pass()
