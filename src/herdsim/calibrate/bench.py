"""Keeps the programs of all the runs, spread over processes."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from herdsim.calibrate.runs import Run
from herdsim.calibrate.subject import Subject
from herdsim.simulator.device.model import Device
from herdsim.simulator.diagnostics import error
from herdsim.simulator.report.accuracy import Basis

# Those of this process. A stand-in cannot be pickled, so a program stays where its script ran.
_subjects: dict[int, Subject] = {}


class Trial(NamedTuple):
    row: int
    device: Device


def _load(row: int, run: Run, device: Device, kernel_files: Sequence[str]) -> frozenset[str]:
    _subjects[row] = Subject(run, device, kernel_files)
    return _subjects[row].parts


def _latency_us(row: int, device: Device) -> float:
    return _subjects[row].latency_us(device)


def _basis(row: int, device: Device) -> Basis:
    return _subjects[row].basis(device)


class Bench:
    """`parts` has, for each run, the parts of the model that it rests on."""

    def __init__(self, pools: Sequence[ProcessPoolExecutor]) -> None:
        self._pools = pools
        self.parts: list[frozenset[str]] = []

    def load(self, runs: Sequence[Run], device: Device, kernel_files: Sequence[str]) -> None:
        self.parts = self._each(_load, [(row, run, device, kernel_files) for row, run in enumerate(runs)])

    def latencies_us(self, trials: Sequence[Trial]) -> list[float]:
        """From the programs' sketches."""
        return self._each(_latency_us, trials)

    def bases(self, device: Device) -> list[Basis]:
        """Each run's time and what it rests on, from its whole program."""
        return self._each(_basis, [(row, device) for row in range(len(self.parts))])

    def _each(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """The first argument of a call is its row."""
        if not self._pools:
            return [function(*call) for call in calls]
        try:
            futures = [self._pools[call[0] % len(self._pools)].submit(function, *call) for call in calls]
            return [future.result() for future in futures]
        except BrokenProcessPool:
            hint = "it may have run out of memory; try --jobs 1"
            raise error("limit", "a process that simulates the runs has died", hint=hint) from None


@contextmanager
def open_bench(
    runs: Sequence[Run], device: Device, kernel_files: Sequence[str], jobs: int
) -> Iterator[Bench]:
    with ExitStack() as stack:
        stack.callback(_subjects.clear)
        context = multiprocessing.get_context("spawn")
        pools = [ProcessPoolExecutor(1, context) for _ in range(min(jobs, len(runs)) if jobs > 1 else 0)]
        for pool in pools:
            stack.callback(pool.shutdown, cancel_futures=True)
        bench = Bench(pools)
        bench.load(runs, device, kernel_files)
        yield bench
