"""Break the bundled examples in four ways, and see whether the chain of a wrong element shows the broken line."""

import contextlib
import copy
import itertools
import random
from collections import Counter

import numpy as np

import herdsim
from herdsim import launcher
from herdsim.session import Session
from herdsim.simulator.debug.accounts import explain_mismatch, values_of
from herdsim.simulator.dispatch import simulate
from herdsim.simulator.program import dtypes
from herdsim.simulator.program import expr as ex
from herdsim.simulator.program.model import Compute, Transfer, walk
from herdsim.simulator.program.opcodes import ELEMENTWISE

EXAMPLES = {
    "async_tokens": (),
    "broadcast": (),
    "cascade_reduction": (),
    "channel_pipeline": (),
    "gemm": (
        "--m",
        "128",
        "--n",
        "128",
        "--k",
        "128",
        "--tile-m",
        "32",
        "--tile-n",
        "32",
        "--panel-k",
        "128",
    ),
    "iron_vector_add": (),
    "neighbour_exchange": (),
    "segment_alloc": (),
    "tensor_kernel": (),
    "transpose": (),
    "vector_add": (),
}
EACH_KIND = 3


def dispatch_of(name, words):
    """The first program that an example runs, with its arguments."""
    seen = []
    session = Session(on_result=lambda result: seen.append((result.program, result._given)))
    launcher.execute(session, name, words, (), None, None, None)
    return seen[0]


def rewritten(block, change):
    steps = (
        step._replace(blocks=tuple(rewritten(inner, change) for inner in step.blocks)) for step in block.body
    )
    return block._replace(body=tuple(filter(None, map(change, steps))))


def recoded(compute, old, new):
    """Put `new`, or nothing, in the place of one instruction."""
    block = rewritten(compute.code.block, lambda step: new if step == old else step)
    compute.code = compute.code._replace(block=block)


def shifted_offsets(program):
    """A transfer starts a word later, wherever that stays in its buffer."""
    for transfer in (entry for entry in walk(program.body) if isinstance(entry, Transfer)):

        def mutate(transfer=transfer):
            start = transfer.view.start_bytes
            first = ex.apply("==", ex.add(start, *transfer.view.offsets), 0)
            transfer.view = transfer.view._replace(start_bytes=ex.add(start, ex.mul(first, 4)))
            return {transfer.location.line}

        yield mutate


def swapped_transfers(program):
    """Two transfers of as many bytes, at one level and in one direction, trade their buffers."""
    transfers = [entry for entry in walk(program.body) if isinstance(entry, Transfer)]
    for a, b in itertools.combinations(transfers, 2):
        one, two = (program.buffers[t.view.buffers[0]] for t in (a, b))
        alike = (a.put, one.level, one.size_bytes) == (b.put, two.level, two.size_bytes)
        if alike and one is not two:

            def mutate(a=a, b=b):
                a.view, b.view = (
                    ours._replace(register=theirs.register, buffers=theirs.buffers)
                    for ours, theirs in ((a.view, b.view), (b.view, a.view))
                )
                return {a.location.line, b.location.line}

            yield mutate


def steps_of(program):
    computes = (entry for entry in walk(program.body) if isinstance(entry, Compute))
    return [(compute, step) for compute in computes for step in compute.code.block.walk()]


def dropped_zeroings(program):
    """The line is gone, so it is the buffer that has to be named, at its allocation."""
    for compute, step in steps_of(program):
        constants = {i.results[0] for i in compute.code.block.walk() if i.opcode == "const"}
        if step.opcode in ("fill", "store") and step.operands[0] in constants:

            def mutate(compute=compute, step=step):
                recoded(compute, step, None)
                written = (
                    entry.view.buffers[0] for entry in compute.inputs if getattr(entry, "writes", False)
                )
                return {program.buffers[number].location.line for number in written}

            yield mutate


def wrong_operands(program):
    """An op takes its first operand twice."""
    for compute, step in steps_of(program):
        types = [compute.code.types[register] for register in step.operands[:2]]
        is_arithmetic = step.opcode in ELEMENTWISE or step.opcode in ("matmul", "contract")
        if is_arithmetic and len(types) == 2 and types[0] == types[1] and types[0].dtype != "index":

            def mutate(compute=compute, step=step):
                recoded(compute, step, step._replace(operands=(step.operands[0],) * 2 + step.operands[2:]))
                return {step.location.line}

            yield mutate


def chains(program, arguments, kind):
    """For some mutants of a kind that give a wrong output: the mutated lines, and those of the chain."""
    right = simulate(program, arguments, raw=True)
    count, found = len(list(kind(program))), 0
    for number in random.Random(0).sample(range(count), count):
        mutant = copy.deepcopy(program)
        lines = next(itertools.islice(kind(mutant), number, None))()
        with contextlib.suppress(herdsim.HerdsimError, NameError):
            result = simulate(mutant, arguments, raw=True)
            for position in range(len(arguments)):
                size = dtypes.itemsize(program.arguments[position].dtype)
                ours, theirs = (values_of(one, position).view(f"u{size}") for one in (result, right))
                if (differs := ours != theirs).any():
                    blank = herdsim.Diagnostic("error", "mismatch", "")
                    told = explain_mismatch(
                        blank, result, position, *map(np.flatnonzero, (differs, ~differs))
                    )
                    yield lines, [place.location.line for place in told.related if place.location.line]
                    found += 1
                    break
        if found == EACH_KIND:
            return


def test_nine_in_ten_chains_show_the_mutated_line_within_ten_lines():
    outcomes = Counter()
    for name, words in EXAMPLES.items():
        program, arguments = dispatch_of(name, words)
        for kind in (shifted_offsets, swapped_transfers, dropped_zeroings, wrong_operands):
            for mutated, chain in chains(program, arguments, kind):
                shown = len(chain) <= 10 and not mutated.isdisjoint(chain)
                outcomes[kind.__name__, shown] += 1
    print(outcomes)
    assert all(
        outcomes[kind, True]
        for kind in ("shifted_offsets", "swapped_transfers", "dropped_zeroings", "wrong_operands")
    )
    assert sum(count for (_, shown), count in outcomes.items() if shown) >= 0.9 * outcomes.total()
