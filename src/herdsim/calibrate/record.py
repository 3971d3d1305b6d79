"""What a fit leaves behind: the device file, the table of errors, and a summary for the terminal."""

import csv
import io
import shlex
import textwrap
from collections.abc import Callable, Iterator

import numpy as np

from herdsim.calibrate.fit import Fit
from herdsim.calibrate.regression import Floats, part_errors, rank_correlation
from herdsim.simulator.device.model import Calibration, Device, Evidence
from herdsim.simulator.device.write import format_toml
from herdsim.simulator.report.accuracy import expected_error
from herdsim.simulator.report.evidence import LEAST_RUNS, NOISE, Part, checksums, part_named

ERRORS_FORMAT = 1
_WORST_RUNS = 3
HEADING = (
    "# Written by `herdsim calibrate`. [calibration] lists the fitted fields; the others are its base's.\n"
)


def device_file(fit: Fit, name: str) -> str:
    """Every field, so that the file still gives the recorded error after its base has changed."""
    return HEADING + format_toml(calibrated(fit).model_copy(update={"name": name}))


def calibrated(fit: Fit, without: str | None = None) -> Device:
    """The fitted device with its record. Runs of the kernel `without` give no evidence."""
    rows = [row for row, run in enumerate(fit.runs) if run.kernel != without]
    shares = [fit.bases[row].shares() for row in rows]
    parts = {name: _part(fit, name) for name in sorted(set().union(*shares))}
    table = np.array([[*(own.get(name, 0) for name in parts), 1] for own in shares])
    assumed = np.array([*(part.assumed for part in parts.values()), NOISE])
    *errors, noise = part_errors(table, np.log1p(fit.unseen_errors[rows]), assumed).tolist()
    evidence = {
        name: Evidence(p90_error=round(max(error, part.least), 4), runs=round(runs, 1))
        for (name, part), error, runs in zip(parts.items(), errors, table.sum(0).tolist(), strict=False)
        # A record with no part at all would be taken for one of the first device files.
        if runs >= LEAST_RUNS or name == "dispatch"
    }
    median, p90 = percentiles(fit.unseen_errors[rows])
    covers = tuple(name for name in parts if "." in name)
    calibration = Calibration(
        runs=len(rows),
        source="; ".join(dict.fromkeys(run.source for run in fit.runs if run.source)),
        median_error=round(median, 4),
        p90_error=round(p90, 4),
        fitted=tuple(parameter.name for parameter in fit.fitted),
        covers=covers,
        checksums=checksums(fit.device, covers),
        noise=round(max(noise, NOISE), 4),
        parts=evidence,
    )
    return fit.device.model_copy(update={"calibration": calibration})


def stated_errors(fit: Fit, publish: Callable[[Device], Device]) -> tuple[Floats, Floats]:
    """The error that each run states, and the one that it would if no run of its kernel had been measured."""
    kernels = dict.fromkeys(run.kernel for run in fit.runs)
    whole = publish(calibrated(fit))
    others = {kernel: publish(calibrated(fit, kernel)) if len(kernels) > 1 else whole for kernel in kernels}
    stated = [
        [expected_error(device, basis).p90 for device in (whole, others[run.kernel])]
        for run, basis in zip(fit.runs, fit.bases, strict=True)
    ]
    first, second = np.array(stated, float).T
    return first, second


def percentiles(errors: Floats) -> tuple[float, float]:
    """The median and the 90th percentile of the errors' sizes."""
    median, p90 = np.percentile(np.abs(errors), [50, 90])
    return float(median), float(p90)


def errors_csv(fit: Fit, publish: Callable[[Device], Device] = lambda device: device) -> str:
    """`publish` gives the device that runs will use, if that is not the fitted one as it is."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    names = "format kernel script flags measured_us predicted_us error unseen_error unseen_kernel_error"
    writer.writerow([*names.split(), "stated_error", "stated_unseen_kernel_error"])
    columns = fit.errors, fit.unseen_errors, fit.unseen_kernel_errors, *stated_errors(fit, publish)
    for run, *errors in zip(fit.runs, *columns, strict=True):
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
    yield from _evidence(fit)


def _evidence(fit: Fit) -> Iterator[str]:
    record = calibrated(fit).calibration
    assert record is not None
    yield "Later runs will state these errors, for the time that they spend on each part:"
    for name, evidence in record.parts.items():
        yield f"  {evidence.p90_error:>4.0%}  {_part(fit, name).words}, from {evidence.runs:g} runs' worth"


def _part(fit: Fit, name: str) -> Part:
    return part_named(name, next((one.origins[name] for one in fit.bases if name in one.origins), "given"))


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
