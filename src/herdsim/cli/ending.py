"""Keeps a command's files and exit status whole, when its output is closed or full or a signal stops it."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from herdsim.simulator.diagnostics import Diagnostic

INTERRUPTED = 130
"""The exit status after Ctrl-C, and after SIGTERM, with which CI and batch systems stop a job."""

_STOPS = (signal.SIGINT, signal.SIGTERM)


class _Forgiving(io.FileIO):
    """A standard stream that drops what it cannot write, and remembers why."""

    problem: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as problem:
            self.problem = problem
            return memoryview(data).nbytes


def guard_streams() -> None:
    """From here on, printing cannot fail, for a script or for herdsim."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115
        if (
            isinstance(stream, io.TextIOWrapper)
            and stream is getattr(sys, f"__{name}__")
            and not stream.isatty()
        ):
            raw = _Forgiving(stream.fileno(), "w", closefd=False)
            stream = io.TextIOWrapper(
                raw if stream.write_through else io.BufferedWriter(raw),
                stream.encoding,
                line_buffering=stream.line_buffering,
                write_through=stream.write_through,
            )
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)


def lost_output() -> Diagnostic | None:
    """The error, if standard output could not be written. A reader that has left, as `head` does, is none."""
    with suppress(ValueError):  # A script may have closed the stream.
        sys.stdout.flush()
    buffer = getattr(sys.stdout, "buffer", None)
    problem = getattr(getattr(buffer, "raw", buffer), "problem", None)
    if problem is None or isinstance(problem, ConnectionError):
        return None
    return Diagnostic("error", "input", f"cannot write to standard output: {problem.strerror}")


@contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    """A signal that the process was told to ignore stays ignored, and only the main thread gets any."""
    stops = _STOPS if threading.current_thread() is threading.main_thread() else ()
    heeded = [stop for stop in stops if signal.getsignal(stop) not in (signal.SIG_IGN, None)]
    before = {stop: signal.signal(stop, handler) for stop in heeded}
    try:
        yield
    finally:
        for stop, earlier in before.items():
            signal.signal(stop, earlier)


def _in_a_forked_child() -> None:
    """A pool of processes ends its workers with SIGTERM, and expects them to go quietly."""
    if signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_a_forked_child)


def interruptible() -> AbstractContextManager[None]:
    """Inside the block, Ctrl-C and SIGTERM raise KeyboardInterrupt."""
    return _handled_by(signal.default_int_handler)


def uninterrupted() -> AbstractContextManager[None]:
    """Inside the block, which has to be short, they do nothing."""
    return _handled_by(lambda *_: None)


@contextmanager
def finishing() -> Iterator[None]:
    """For writing the files of work that is done. One signal waits for the block's end, and a second does not."""
    received: list[int] = []

    def wait_once(number: int, _: object) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt

    with _handled_by(wait_once):
        yield
    if received:
        raise KeyboardInterrupt


def ignore_stops() -> None:
    """The status is settled, so a signal during Python's shutdown must not change it.

    If Python still has a script's threads to wait for, the user must be able to stop that.
    """
    if all(thread.daemon or thread is threading.main_thread() for thread in threading.enumerate()):
        for stop in _STOPS:
            signal.signal(stop, signal.SIG_IGN)
