"""Runs jobs on this machine, each in a process that nothing else has run in."""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

from herdsim.simulator.diagnostics import error
from herdsim.sweep.job import JOB_FILE, OUTCOME_FILE, OUTPUT_FILE, READS_FILE, Job, Outcome
from herdsim.sweep.point import one_line, output_tail
from herdsim.sweep.reads import logged_reads

# The system libraries of macOS are not safe to use after a fork.
CAN_FORK = hasattr(os, "fork") and sys.platform != "darwin"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Path]:
    # TemporaryDirectory may change the permissions of what a link points to.
    folder = Path(tempfile.mkdtemp(prefix="herdsim-", dir=parent)).resolve()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Worker:
    """Owns one worker process, and starts another when that one has ended. For one thread at a time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._cancelled = False

    def run(self, job: Job, timeout_seconds: float | None) -> Outcome:
        process, expired = self._ready_process(), threading.Event()

        def expire() -> None:
            expired.set()
            self._kill()

        with scratch_folder() as folder:
            (folder / JOB_FILE).write_text(json.dumps(job._asdict()))
            timer, start = threading.Timer(timeout_seconds or 0, expire), time.monotonic()
            if timeout_seconds:
                timer.start()
            reply = _exchange(process, folder)
            status = int(reply) if reply else process.wait()
            timer.cancel()
            if timeout_seconds:
                timer.join()
            if not reply or expired.is_set():
                self.close()
            try:
                outcome = Outcome.model_validate_json((folder / OUTCOME_FILE).read_bytes())
            except (OSError, ValueError):
                if expired.is_set():
                    outcome = Outcome(status="timeout", reason=f"still running after {timeout_seconds:g} s")
                else:
                    reason = ": ".join([_ending(status), *output_tail(folder / OUTPUT_FILE)[-1:]])
                    outcome = Outcome(status="crashed", reason=one_line(reason))
            outcome.seconds = round(time.monotonic() - start, 3)
            outcome.reads = logged_reads(folder / READS_FILE)
            return outcome

    def cancel(self) -> None:
        """From any thread: end the job that is running, and start no other."""
        self._cancelled = True
        self._kill()

    def close(self) -> None:
        self._kill()
        with self._lock:
            process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.wait()

    def _kill(self) -> None:
        """The process leads a group, which also holds whatever a script has started."""
        with self._lock, suppress(OSError):
            if self._process is not None and hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
            elif self._process is not None:
                self._process.kill()

    def _ready_process(self) -> subprocess.Popen[bytes]:
        if self._process is not None and self._process.poll() is None:
            return self._process
        self.close()
        with self._lock:
            if self._cancelled:
                raise InterruptedError
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "herdsim.sweep.worker", "fork" if CAN_FORK else "once"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=_ONE_THREAD | dict(os.environ) | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,
            )
        assert process.stdout is not None
        last = b""
        for line in process.stdout:
            if line.rstrip().endswith(b"ready"):
                return process
            last = line
        raise error("input", f"a worker process could not start: {one_line(last.decode(errors='replace'))}")


def _exchange(process: subprocess.Popen[bytes], folder: Path) -> bytes:
    """Send a job and wait. The reply is empty if the process gives none."""
    assert process.stdin is not None and process.stdout is not None
    with suppress(OSError):
        process.stdin.write(json.dumps(str(folder)).encode() + b"\n")
        process.stdin.flush()
    return next((line for line in process.stdout if line.strip().lstrip(b"-").isdigit()), b"")


def _ending(status: int) -> str:
    if status >= 0:
        return f"the process ended early with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"the process was ended by {names.get(-status, f'signal {-status}')}"


def run_locally(
    jobs: Mapping[int, Job], timeout_seconds: float | None, processes: int
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield outcomes as they come. Closing the generator ends every process."""
    workers = [Worker() for _ in range(min(processes, len(jobs)))]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(number: int) -> tuple[int, Outcome]:
        worker = idle.get()
        try:
            return number, worker.run(jobs[number], timeout_seconds)
        except OSError as problem:
            raise error("input", f"a point could not be started: {problem}") from None
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(max(1, len(workers)))
    try:
        for future in as_completed([threads.submit(run, number) for number in jobs]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.cancel()
        threads.shutdown()
        for worker in workers:
            worker.close()
