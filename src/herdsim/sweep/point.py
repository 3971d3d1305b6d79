"""Runs one point in this process, and says how it ended."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from herdsim import launcher
from herdsim.faults import OUT_OF_MEMORY, diagnose
from herdsim.session import COMPILE_AGAIN, Session
from herdsim.simulator.device.checks import CHECKER
from herdsim.simulator.device.load import DEFAULT_DEVICE
from herdsim.simulator.diagnostics import Diagnostic
from herdsim.simulator.report.total import Entry, Total
from herdsim.sweep.job import Figures, Job, Outcome, Status

_TAIL_BYTES = 1 << 16
_LONGEST_REASON = 600
# What can still turn a program down once it is compiled.
_REFUSALS = ("does-not-fit", "out-of-memory", "dma-limit", "unsupported", "unknown-kernel", "limit", "input")
_EXCEPTION = re.compile(r"([\w.]*(?:Error|Exception|Iteration))(:|$)")
# How a script turns down its arguments, or its outputs.
_DELIBERATE = ("AssertionError", "ValueError", "NotImplementedError")


def output_tail(output: Path) -> list[str]:
    """The last lines that a point printed."""
    try:
        with open(output, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return [
                line.strip() for line in file.read().decode(errors="replace").splitlines() if line.strip()
            ]
    except OSError:
        return []


def one_line(text: str) -> str:
    text = " ".join(text.split()).encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}..."


def run_point(job: Job, output: Path) -> Outcome:
    """`output` is the file that this process prints to."""
    device = CHECKER.validate_json(job.device) if job.device else None
    compiled: set[str] = set()
    session = Session(
        on_compile=lambda program: compiled.add(program.name),
        device=device,
        default_device=job.default_device or DEFAULT_DEVICE,
        timing_only=job.timing_only,
        checks=job.checks,
        strict=job.strict,
        without=tuple(job.without),
        reuse_buffers=job.reuse_buffers,
    )
    try:
        launcher.execute(session, job.program, job.arguments, job.kernels, job.function, job.args_file)
    except Exception as problem:
        session.record(*diagnose(problem))
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    return _judge(session, bool(compiled), output_tail(output))


def _judge(session: Session, compiled: bool, printed: list[str]) -> Outcome:
    errors, warnings = (
        [diagnostic for diagnostic in session.diagnostics if diagnostic.severity == severity]
        for severity in ("error", "warning")
    )
    codes = tuple(dict.fromkeys(warning.code for warning in warnings))
    if faults := errors or (warnings if session.strict else []):
        fault = faults[0]
        status, reason = _status(fault, compiled, ran=bool(session.runs)), _reason(fault, printed)
        if status == "wrong" and fault.code == "script" and session.timing_only:
            reason += " (a script's own check of its outputs fails under --timing-only)"
        return Outcome(status=status, code=fault.code, reason=reason, warnings=codes)
    if not session.runs:
        reason = one_line(": ".join(["the script ended without running a program", *printed[-1:]]))
        return Outcome(status="refused", code="script", reason=reason)
    # A file that the script loads keeps its own device, so its figures would not be this point's.
    if stale := next((note for note in session.diagnostics if note.hint == COMPILE_AGAIN), None):
        return Outcome(status="refused", code=stale.code, reason=_reason(stale, printed))
    # A script that does without `run_test` announces in this way that its own comparison held.
    announced = any(re.match(r"PASS(ED)?\b", line) for line in printed)
    checked = not session.timing_only and (session.outputs_compared > 0 or announced)
    return Outcome(
        status="ok",
        figures=_figures(session.runs.entries(), session.runs.total()),
        checked=checked,
        warnings=codes,
    )


def _status(fault: Diagnostic, compiled: bool, ran: bool) -> Status:
    # As a crash, a point is tried again when the sweep resumes, perhaps on a larger machine.
    if fault.code == "internal" or fault.message.startswith(OUT_OF_MEMORY):
        return "crashed"
    if fault.code != "script":
        return "refused" if fault.code in _REFUSALS or not compiled else "wrong"
    raised = _EXCEPTION.match(fault.message.split("\n")[0])
    if raised and raised[1] not in _DELIBERATE:
        return "crashed"
    return "wrong" if ran else "refused"


def _reason(fault: Diagnostic, printed: list[str]) -> str:
    headline = fault.message.split("\n")[0]
    if headline.startswith("the script ended with status"):
        headline = ": ".join([headline, *printed[-1:]])
    return one_line(f"{headline} ({os.path.basename(fault.file)}:{fault.line})" if fault.line else headline)


def _figures(runs: Sequence[Entry], total: Total) -> Figures:
    def fullest(level: str) -> int:
        uses = (use for run in runs for use in run["memory"] if use["level"] == level)
        return max((use["reserved_bytes"] for use in uses), default=0)

    return Figures(
        latency_us=total["latency_us"],
        cycles=sum(run["cycles"] for run in runs),
        memory_bytes=max(sum(use["reserved_bytes"] for use in run["memory"]) for run in runs),
        l1_bytes=fullest("L1"),
        l2_bytes=fullest("L2"),
        dram_bytes=sum(n for run in runs for route, n in run["bytes_moved"].items() if "L3" in route),
        runs=len(runs),
        bottleneck=one_line(max(runs, key=lambda run: run["cycles"])["bottleneck"]),
        expected_error=one_line(total["expected_error"]["text"]),
    )
