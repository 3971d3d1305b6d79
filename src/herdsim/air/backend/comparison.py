"""Compares an output with what was expected, and traces a mismatch back to the transfer that wrote it."""

import math
from typing import Any, NamedTuple

import numpy as np

from herdsim.compiler.frontend.source import user_location
from herdsim.simulator.diagnostics import Diagnostic, Related
from herdsim.simulator.explain.outputs import is_computed, last_writer
from herdsim.simulator.explain.wording import clusters
from herdsim.simulator.program import dtypes
from herdsim.simulator.program.dtypes import Array
from herdsim.simulator.program.model import Buffer
from herdsim.simulator.program.queries import type_of
from herdsim.simulator.report.result import Result

_SHOWN = 5
_CHUNK = 1 << 16


class Expectation(NamedTuple):
    """The values of an output, flat: all of them, or those at the flat `positions`."""

    shape: tuple[int, ...]
    values: Array
    positions: Array | None = None

    @staticmethod
    def whole(array: Any) -> "Expectation":
        return Expectation(np.shape(array), np.asarray(array).reshape(-1))

    @staticmethod
    def sampled(sample: dict[str, Any]) -> "Expectation":
        shape = tuple(np.atleast_1d(sample["shape"]).tolist())
        # Each row of `indices` is one leading dimension, and a sample takes all of the others.
        rows = np.atleast_2d(sample["indices"])
        inner = math.prod(shape[len(rows) :])
        leading = tuple(np.arange(size)[row] for size, row in zip(shape, rows, strict=False))
        positions = np.ravel_multi_index(leading, shape[: len(rows)])[:, None] * inner + np.arange(inner)
        values = np.asarray(sample["values"])
        values = values.reshape(positions.shape) if values.size == positions.size else values
        return Expectation(shape, np.broadcast_to(values, positions.shape).reshape(-1), positions.reshape(-1))


class Tolerance(NamedTuple):
    rtol: float
    atol: float
    max_mismatch_percentage: float
    min_correlation: float | None
    report_precision: bool


def _is_exact(actual: Array, expected: Array) -> bool:
    """Whether two arrays of floats have the same bits and are finite, which leaves no error to measure."""
    if actual.dtype != expected.dtype:
        return False
    chunks = (
        (actual[at : at + _CHUNK], expected[at : at + _CHUNK]) for at in range(0, expected.size, _CHUNK)
    )
    return all(a.tobytes() == b.tobytes() and np.isfinite(a.astype(np.float32)).all() for a, b in chunks)


def _mismatches(actual: Array, expected: Array, tolerance: Tolerance, number: int) -> Array:
    """Floats are compared a chunk at a time, which stays in the cache."""
    if expected.dtype.kind in "biu":
        return np.flatnonzero(actual != expected)
    wide = np.float64 if expected.dtype.kind == "V" else expected.dtype
    wrong, total_error, total, worst, worst_share = [np.zeros(0, np.intp)], 0.0, 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for at in range(0, 0 if _is_exact(actual, expected) else expected.size, _CHUNK):
            got, wanted = (array[at : at + _CHUNK].astype(wide) for array in (actual, expected))
            errors, sizes = np.abs(got - wanted), np.abs(wanted)
            close = ((errors <= tolerance.atol + tolerance.rtol * sizes) & np.isfinite(wanted)) | (
                got == wanted
            )
            wrong.append(at + np.flatnonzero(~close))
            if tolerance.report_precision:
                total_error, total = total_error + errors.sum(dtype=float), total + sizes.sum(dtype=float)
                worst = max(worst, errors.max())
                worst_share = max(worst_share, (errors / (sizes + np.float64(1e-30))).max())
    if tolerance.report_precision:
        print(
            f"[precision] Output {number} ({expected.size} elements): "
            f"mean_rel_L1={total_error / (total + 1e-30):.3e} | rel_err max={worst_share:.3e} | "
            f"abs_err max={worst:.3e} | rtol={tolerance.rtol:.1e} atol={tolerance.atol:.1e}"
        )
    return np.concatenate(wrong)


def compare(
    number: int, output: Array, expected: Expectation, tolerance: Tolerance, result: Result, argument: int
) -> Diagnostic | None:
    """Print what differs, and return the error for it. None if the output is right."""
    actual = output if expected.positions is None else output[expected.positions]
    wrong = _mismatches(actual, expected.values, tolerance, number)
    is_float = expected.values.dtype.kind not in "biu"
    allowed = int(actual.size * tolerance.max_mismatch_percentage / 100) if is_float else 0
    if wrong.size > allowed:
        return _explain(number, actual, expected, wrong, result, argument)
    if is_float and tolerance.min_correlation is not None and expected.positions is None and actual.size:
        with np.errstate(all="ignore"):
            correlation = float(np.corrcoef(actual.astype(float), expected.values.astype(float))[0, 1])
        text = (
            f"output {number} has a correlation of {correlation:.6f}, and needs {tolerance.min_correlation}"
        )
        print(text.capitalize())
        if not correlation >= tolerance.min_correlation:
            return Diagnostic("error", "mismatch", text, user_location())
    return None


def _is_another_type(expected: Expectation, buffer: Buffer) -> bool:
    ours, theirs = dtypes.numpy_dtype(buffer.dtype), expected.values.dtype
    size_bytes = math.prod(expected.shape) * theirs.itemsize
    same_kind = ours.itemsize == theirs.itemsize and (ours.kind in "biu") == (theirs.kind in "biu")
    return not same_kind or buffer.size_bytes not in (0, size_bytes)


def _explain(
    number: int, actual: Array, expected: Expectation, wrong: Array, result: Result, argument: int
) -> Diagnostic:
    positions = wrong if expected.positions is None else expected.positions[wrong]
    order = np.argsort(positions, kind="stable")
    wrong, positions = wrong[order], positions[order]
    examples = [
        f"{[int(i) for i in np.unravel_index(position, expected.shape)]} "
        f"is {actual[at]}, and should be {expected.values[at]}"
        for at, position in zip(wrong[:_SHOWN], positions[:_SHOWN], strict=True)
    ]
    count = f"{wrong.size:,} of {actual.size:,} {'elements' if expected.positions is None else 'samples'}"
    print("\n  ".join([f"Output {number}: {count} differ", *examples]))
    program = result.program
    buffer = program.buffers[program.arguments[argument].buffer or 0]
    lines = [
        f"{count} of output {number} ({buffer.name}) are wrong",
        f"they are {clusters(expected.shape, positions)}",
    ]
    lines.append(f"the first: {examples[0]}")
    advice = ""
    if _is_another_type(expected, buffer):
        declared = type_of(buffer)
        lines.append(
            f"{buffer.name} is {declared}, and was read as {actual.dtype} of shape {list(expected.shape)}"
        )
        advice = (
            "check the type and the shape of the expected output, since buffers are passed as raw bytes; or "
        )
    writer = last_writer(result._host_writes, buffer, int(positions[0]) * actual.itemsize)
    computed = is_computed(program, buffer)
    location, related = user_location(), tuple[Related, ...]()
    if writer is not None:
        hint = "check this transfer's offsets, and the code that fills its source"
        hint += f"; code writes {buffer.name} directly too" * computed
        lines.append(writer.message)
        location, related = writer.location, (Related(location, "the outputs are compared here"),)
    elif not result._checked:
        lines.append("the checks are off, so its writer is not known")
        hint = "run it with the checks on"
    else:
        lines.append("no transfer wrote it")
        hint = "check that the offsets, sizes and loop bounds of the output's transfers cover it"
        hint = f"check the code that writes {buffer.name} directly" if computed else hint
    found = Diagnostic("error", "mismatch", "\n".join(lines), location, related, advice + hint)
    if advice or not result._checked:
        return found
    from herdsim.simulator.debug.accounts import explain_mismatch

    checked = np.arange(actual.size) if expected.positions is None else expected.positions
    return explain_mismatch(found, result, argument, positions, np.sort(np.delete(checked, wrong)))
