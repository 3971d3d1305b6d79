"""Holds a run that skips and plays what repeats against its twin, which simulates everything."""

import numpy as np

from herdsim.simulator.diagnostics import HerdsimError
from herdsim.simulator.dispatch import LoadedDesign
from herdsim.simulator.engine.trips import describe
from herdsim.simulator.program import dtypes


def random_arguments(program, rng):
    buffers = [program.buffers[argument.buffer] for argument in program.arguments]
    return [rng.integers(1, 9, buffer.shape).astype(dtypes.numpy_dtype(buffer.dtype)) for buffer in buffers]


def outcome(result):
    """All that a user can learn from a result, with the transfers that a wrong value would be blamed on."""
    if isinstance(result, HerdsimError):
        return {"diagnostics": result.diagnostics}
    writes = [
        (get.site, get.place.address, describe(get.issuer.tile, get.trip)) for get in result._host_writes
    ]
    values = [array.tobytes() for array in (*result.arguments, *result.results)]
    return {"values": values, "diagnostics": result.diagnostics, "writes": writes, **result.to_dict()}


def twin_dispatches(program, count=1, arguments=random_arguments, **options):
    """The results of `count` dispatches on new data, each of which equals its twin's. An error is a result too."""
    results = []
    for skips in (True, False):
        design, rng = LoadedDesign(program, skip_repeats=skips, **options), np.random.default_rng(0)
        for _ in range(count):
            try:
                results.append(design.dispatch(arguments(program, rng)))
            except HerdsimError as problem:
                results.append(problem)
        design.unload()
    for number, (ours, theirs) in enumerate(zip(results[:count], results[count:], strict=True)):
        ours, theirs = outcome(ours), outcome(theirs)
        differing = [key for key in theirs if ours.get(key) != theirs[key]]
        assert not differing, f"dispatch {number} differs in {differing}"
    return results[:count]
