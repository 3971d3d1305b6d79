"""The process that runs points: `python -m herdsim.sweep.worker fork|once`.

It prints a line when it is ready, and reads the folder of a job from each line of its input. With `fork` it runs
each job in a copy of itself and prints the copy's exit status, so that imports are paid for once. With `once` it
runs one job and ends. multiprocessing is no use here: a Dask worker may not start its processes.
"""

import gc
import importlib
import json
import os
import pkgutil
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from herdsim.sweep.job import JOB_FILE, OUTCOME_FILE, OUTPUT_FILE, READS_FILE, Job
from herdsim.sweep.point import run_point
from herdsim.sweep.reads import Watcher
from herdsim.sweep.workdir import enter_private_copy


def _preload() -> None:
    """Import what a point would. A module that fails is left for the point that needs it to report."""
    names = ["argparse", "ml_dtypes", "numpy.random"]
    for name in ("herdsim.air", "herdsim.compiler", "herdsim.simulator.compute", "herdsim.simulator.explain"):
        with suppress(Exception):
            folders = importlib.import_module(name).__path__
            names += [module.name for module in pkgutil.walk_packages(folders, f"{name}.")]
    for name in names:
        with suppress(Exception):
            importlib.import_module(name)


def _end_with_owner(lifeline: int, folder: Path) -> None:
    """The owner sends nothing during a job, so the read returns only when the owner has died."""
    os.read(lifeline, 1)
    shutil.rmtree(folder, ignore_errors=True)
    if hasattr(os, "killpg") and os.getpgrp() in (os.getpid(), os.getppid()):
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _run(folder: Path) -> NoReturn:
    status, process = 1, os.getpid()
    try:
        # On Windows, a read that waits on a pipe can block the loading of libraries.
        if os.name == "posix":
            threading.Thread(target=_end_with_owner, args=(os.dup(0), folder), daemon=True).start()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        output = os.open(folder / OUTPUT_FILE, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for stream in (1, 2):
            os.dup2(output, stream)
        job = Job(**json.loads((folder / JOB_FILE).read_bytes()))
        enter_private_copy(Path(job.directory), folder / "work")
        Watcher(folder / READS_FILE, folder, job.directory).start()
        gc.enable()
        outcome = run_point(job, folder / OUTPUT_FILE)
        if os.getpid() == process:  # The script may have forked.
            (folder / OUTCOME_FILE).write_text(outcome.model_dump_json(), encoding="utf-8")
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def main(mode: str) -> None:
    gc.disable()
    if mode == "fork":
        _preload()
    gc.freeze()  # A collection in a copy would touch, and so copy, every page.
    with suppress(BrokenPipeError):
        os.write(1, b"ready\n")
        while line := sys.stdin.readline():
            if mode != "fork" or not (child := os.fork()):
                _run(Path(json.loads(line)))
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main(sys.argv[1])
