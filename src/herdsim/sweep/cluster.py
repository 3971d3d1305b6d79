"""Runs jobs on a Dask cluster."""

import atexit
import logging
import queue
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import suppress
from typing import Any

from herdsim import __version__
from herdsim.simulator.diagnostics import HerdsimError, error
from herdsim.sweep.bundle import gather, original_name, unpack
from herdsim.sweep.job import Job, Outcome
from herdsim.sweep.point import one_line
from herdsim.sweep.pool import Worker, scratch_folder

CONNECT_SECONDS = 10.0
_SAME_VERSION = f"install herdsim {__version__} on the scheduler and on every worker"

_idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()


def _run_point(
    version: str, fields: dict[str, Any], files: dict[str, bytes], timeout: float | None
) -> dict[str, Any]:
    """The task. The point gets a process of its own here too, so it cannot take the Dask worker down."""
    from distributed import get_worker

    if version != __version__:
        raise error("input", f"a worker has herdsim {__version__}, and the sweep was started with {version}")
    job = Job(**fields)
    try:
        worker = _idle.get_nowait()
    except queue.Empty:
        worker = Worker()
        atexit.register(worker.close)
    try:
        # Dask clears this directory after a worker that dies.
        with scratch_folder(get_worker().local_directory) as root:
            outcome = worker.run(unpack(files, job, root), timeout)
    finally:
        _idle.put(worker)
    reads = outcome.reads.items()
    outcome.reads = {
        original: digest for name, digest in reads if (original := original_name(name, job, root))
    }
    outcome.reason = outcome.reason.replace(str(root), "")
    return outcome.model_dump()


def run_on_cluster(
    jobs: Mapping[int, Job],
    timeout_seconds: float | None,
    address: str,
    send: Iterable[str],
    say: Callable[[str], None],
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield outcomes as they come. Dask moves the point of a worker that dies to another."""
    try:
        import distributed
    except ImportError:
        raise error("input", "--scheduler needs Dask", hint="pip install 'herdsim[dask]'") from None
    files = gather(jobs.values(), send)
    # A lost connection is reported below, in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as problem:
        message = f"cannot reach a Dask scheduler at {address}: {one_line(str(problem))}"
        raise error("input", message, hint="give the address that it prints, as tcp://HOST:PORT") from None
    try:
        if not client.nthreads():
            say("The cluster has no workers yet; waiting for one.")
        # Unlike scattered data, the result of a task is made again when the worker that held it dies.
        shared: Any = client.submit(dict, list(files.items()), pure=False)
        numbers = {
            client.submit(_run_point, __version__, job._asdict(), shared, timeout_seconds, pure=False): number
            for number, job in jobs.items()
        }
        for future in distributed.as_completed(list(numbers), loop=client.loop):
            try:
                outcome = Outcome.model_validate(future.result())
            except distributed.KilledWorker:
                outcome = Outcome(status="crashed", reason="every Dask worker that was given this point died")
            yield numbers.pop(future), outcome
            future.release()
    except HerdsimError:
        raise
    except Exception as problem:
        message = f"the cluster failed: {type(problem).__name__}: {one_line(str(problem))}"
        hint = f"check that it is up, and {_SAME_VERSION}; the same command then resumes"
        raise error("input", message, hint=hint) from None
    finally:
        with suppress(Exception):
            client.close()
