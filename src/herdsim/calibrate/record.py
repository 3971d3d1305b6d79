"""What a fit leaves behind: the device file, the table of errors, and a summary for the terminal."""

import csv
import io
import shlex
import textwrap
from collections.abc import Iterator

import numpy as np

from herdsim.calibrate.fit import Fit
from herdsim.calibrate.regression import Floats, rank_correlation
from herdsim.simulator.device.model import Calibration
from herdsim.simulator.device.write import format_toml
from herdsim.simulator.report.accuracy import checksums

ERRORS_FORMAT = 1
_WORST_RUNS = 3
_HEADING = (
    "# Written by `herdsim calibrate`. [calibration] lists the fitted fields; the others are its base's.\n"
)


def device_file(fit: Fit, name: str) -> str:
    """Every field, so that the file still gives the recorded error after its base has changed."""
    covers = sorted(frozenset().union(*fit.costs))
    median, p90 = percentiles(fit.unseen_errors)
    calibration = Calibration(
        runs=len(fit.runs),
        source="; ".join(dict.fromkeys(run.source for run in fit.runs if run.source)),
        median_error=round(median, 4),
        p90_error=round(p90, 4),
        fitted=tuple(parameter.name for parameter in fit.fitted),
        covers=tuple(covers),
        checksums=tuple(f"{table}={checksum}" for table, checksum in checksums(fit.device, covers).items()),
    )
    device = fit.device.model_copy(update={"name": name, "calibration": calibration})
    return _HEADING + format_toml(device)


def percentiles(errors: Floats) -> tuple[float, float]:
    """The median and the 90th percentile of the errors' sizes."""
    median, p90 = np.percentile(np.abs(errors), [50, 90])
    return float(median), float(p90)


def errors_csv(fit: Fit) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = "format kernel script flags measured_us predicted_us error unseen_error unseen_kernel_error"
    writer.writerow(names.split())
    for run, *errors in zip(fit.runs, fit.errors, fit.unseen_errors, fit.unseen_kernel_errors, strict=True):
        words = map(_as_text, (run.kernel, run.script.name, shlex.join(run.flags)))
        latencies = f"{run.latency_us:.10g}", f"{run.latency_us * (1 + errors[0]):.2f}"
        writer.writerow([ERRORS_FORMAT, *words, *latencies, *(f"{error:.4f}" for error in errors)])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would take it for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def summary(fit: Fit) -> Iterator[str]:
    width = max((len(parameter.name) for parameter in fit.fitted), default=0)
    yield f"Fitted to {len(fit.runs)} runs:" if fit.fitted else "The runs determine no parameter."
    for parameter, value in fit.fitted.items():
        yield f"  {parameter.name:<{width}}  {parameter.start:>8g} -> {value:g}"
    if fit.undetermined:
        yield "Left alone, because the runs do not determine them:"
        names = ", ".join(parameter.name for parameter in fit.undetermined)
        yield textwrap.fill(names, 110, initial_indent="  ", subsequent_indent="  ")
    yield from _kernel_table(fit)
    yield "Worst runs:"
    for row in np.argsort(-np.abs(fit.unseen_errors), kind="stable")[:_WORST_RUNS]:
        yield f"  {fit.unseen_errors[row]:+6.1%}  line {fit.runs[row].location.line}: {fit.runs[row].command}"
    for words, errors in (("Error of the fit", fit.errors), ("Cross-validated error", fit.unseen_errors)):
        yield "{}: {:.1%} median, {:.1%} at the 90th percentile".format(words, *percentiles(errors))


def _kernel_table(fit: Fit) -> Iterator[str]:
    kernels = np.array([run.kernel for run in fit.runs])
    measured = np.array([run.latency_us for run in fit.runs])
    width = max(len("Cross-validated:"), 2 + max(map(len, kernels)))
    yield f"{'Cross-validated:':<{width}}  runs  median   worst  rank correlation"
    for kernel in dict.fromkeys(kernels):
        errors, own = fit.unseen_errors[kernels == kernel], measured[kernels == kernel]
        rank = rank_correlation(own, np.round(own * (1 + fit.errors[kernels == kernel]), 2))
        figures = f"{len(own):>4}  {percentiles(errors)[0]:>6.1%}  {np.abs(errors).max():>6.1%}"
        yield f"{f'  {kernel}':<{width}}  {figures}  {'-' if rank is None else f'{rank:.3f}'}"
