"""Random IRON designs that stream many objects through their fifos."""

import random

from support.iron_designs import (
    Buffer,
    TensorAccessPattern,
    Worker,
    WorkerRuntimeBarrier,
    add,
    compiled,
    fifo,
    range_,
    words,
)
from support.random_loops import pick

DESIGNS = {
    "objects": range(30, 120),
    "size": [8, 64],
    "depth": [2, 1, 3],
    "lanes": [1, 1, 2],
    "stages": [1, 1, 2],
    "through_l2": [False, True],
    "gathers": [1, 1, 3, 20],
    "parts": [1, 1, 2, 7],
    "waits": [True, False],
    "counted": [False, False, True],
    "parameter": [False, False, True],
    "flaw": [None] * 6 + ["short", "long", "early"],
}


def streaming(**design):
    """The compiled design. What is not given is the first choice in DESIGNS."""
    return _streaming(**{name: choices[0] for name, choices in DESIGNS.items()} | design)


def _streaming(
    objects, size, depth, lanes, stages, through_l2, gathers, parts, waits, counted, parameter, flaw
):
    """Each lane adds `gathers` objects into one. The host sends `objects` of those sums' inputs in each of `parts`."""

    def work(inputs, outputs, count, *extra):
        if extra:
            extra[1].wait_for_value(1)
        for _ in range_(objects * parts) if counted or extra else (0,):
            made = outputs.acquire(1)
            for _ in range_(count) if count > 1 else (0,):
                given = inputs.acquire(1)
                if flaw == "early":
                    inputs.release(1)
                add(given, given, made, size=size)
                if flaw != "early":
                    inputs.release(1)
            if extra:
                made[0] = extra[0][0]
            outputs.release(1)

    source, sink = (fifo(name, size * lanes, depth=depth) for name in ("in", "out"))
    if lanes > 1:
        shares = {"offsets": [size * lane for lane in range(lanes)], "obj_types": [words(size)] * lanes}
        firsts, lasts = source.cons().split(**shares), sink.prod().join(**shares)
    else:
        firsts, lasts = [source.cons().forward() if through_l2 else source], [sink]
    extra = [Buffer(words(1), name="factor", use_write_rtp=True), WorkerRuntimeBarrier()] * parameter
    workers = []
    for lane, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        ends = [first, *(fifo(f"on{lane}_{stage}", size, depth=depth) for stage in range(stages - 1)), last]
        for stage in range(stages):
            own = [1 if stage else gathers, *(() if workers else extra)]
            workers.append(Worker(work, [ends[stage].cons(), ends[stage + 1].prod(), *own]))
    taken = objects * size * lanes
    sent = taken * gathers + size * lanes * {"short": -1, "long": 1}.get(flaw, 0)

    def sequence(runtime, a, b):
        if extra:
            runtime.inline_ops(lambda factor: factor.__setitem__(0, 3), [extra[0]])
            runtime.set_barrier(extra[1], 1)
        for part in range(parts):
            group = runtime.task_group() if waits or parts > 2 else None
            runtime.fill(source.prod(), a, _part(part, parts, sent), task_group=group)
            runtime.drain(sink.cons(), b, _part(part, parts, taken), task_group=group, wait=True)
            if group is not None:
                runtime.finish_task_group(group)

    return compiled(workers, (sent * parts, taken * parts), sequence)


def _part(part, parts, length):
    return TensorAccessPattern((parts, length), part * length, [1, 1, 1, length], [0, 0, 0, 1])


def random_design(seed):
    design = pick(random.Random(seed), DESIGNS)
    design["objects"] = max(2, design["objects"] * 2 // (design["gathers"] + design["parts"]))
    return design
