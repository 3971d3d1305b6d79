"""The shape of a region whose blocks branch to one another."""

from collections.abc import Sequence
from itertools import pairwise

from herdsim.compiler.ir.ops import Block


def successors(block: Block) -> Sequence[Block]:
    return block.ops[-1].successors if block.ops else ()


def reachable_blocks(entry: Block) -> list[Block]:
    """The blocks that can run, each ahead of its successors, but for those that close a loop."""
    finished: list[Block] = []
    seen, path = {entry}, [(entry, list(successors(entry)))]
    while path:
        left = path[-1][1]
        if not left:
            finished.append(path.pop()[0])
        elif (later := left.pop()) not in seen:
            seen.add(later)
            path.append((later, list(successors(later))))
    return finished[::-1]


def dominator_tree(blocks: Sequence[Block]) -> dict[Block, list[Block]]:
    """For each block, those whose nearest dominator it is. A dominator lies on every way to a block.

    A block that cannot run is put below the one above it in the text.
    """
    order = {block: position for position, block in enumerate(reachable_blocks(blocks[0]))}
    above, changed = {blocks[0]: blocks[0]}, True
    while changed:
        changed = False
        for block in order:
            for later in successors(block):
                common, other = block, above.get(later, block)
                while common is not other:
                    common, other = sorted((common, other), key=order.__getitem__)
                    other = above[other]
                changed |= above.get(later) is not common
                above[later] = common
    below: dict[Block, list[Block]] = {block: [] for block in blocks}
    for previous, block in pairwise(blocks):
        below[above.get(block, previous)].append(block)
    return below
