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
        so_far = getattr(result, "result", None)
        return (outcome(so_far) if so_far else {}) | {"diagnostics": result.diagnostics}
    writes = [
        (get.site, get.place.address, describe(get.issuer.tile, get.trip)) for get in result._host_writes
    ]
    values = [np.asarray(value).tobytes() for value in (*result.arguments, *result.results)]
    timeline = result._timeline
    bands = [band for own in timeline.bands().values() for band in own]
    return result.to_dict() | {
        "values": values,
        "diagnostics": result.diagnostics,
        "writes": writes,
        "spans": {str(track): np.stack(timeline.spans(track)[:6], 1).tolist() for track in timeline.tracks},
        "bands": [np.stack([band.start, band.end], 1)[band.end > band.start].tolist() for band in bands],
    }


def difference(ours, theirs, path=""):
    """Where two outcomes first differ, or None. It is quicker to read than all of both."""
    if ours == theirs:
        return None
    if isinstance(ours, dict) and isinstance(theirs, dict):
        pairs = [(key, ours.get(key), theirs.get(key)) for key in ours | theirs]
    elif isinstance(ours, list | tuple) and type(ours) is type(theirs):
        pairs = [*zip(range(len(ours)), ours, theirs, strict=False), ("length", len(ours), len(theirs))]
    else:
        return f"{path}: {ours!r:.600} is not {theirs!r:.600}"
    return next(filter(None, (difference(a, b, f"{path}/{key}") for key, a, b in pairs)))


def twin_dispatches(program, count=1, arguments=random_arguments, watched=(), **options):
    """The results of `count` dispatches on new data, each of which equals its twin's. An error is a result too.

    The dispatches whose numbers are `watched` get a tap, so they have to be simulated.
    """
    results = []
    for skips in (True, False):
        design, rng = LoadedDesign(program, skip_repeats=skips, **options), np.random.default_rng(0)
        for number in range(count):
            try:
                taps = [lambda *_: None] * (number in watched)
                results.append(design.dispatch(arguments(program, rng), taps=taps))
            except HerdsimError as problem:
                results.append(problem)
        design.unload()
    for number, (ours, theirs) in enumerate(zip(results[:count], results[count:], strict=True)):
        found = difference(outcome(ours), outcome(theirs), f"dispatch {number}")
        assert found is None, found
    return results[:count]
