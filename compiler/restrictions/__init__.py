"""Ops that herdsim runs, and that the real compiler rejects or the hardware gets wrong: a table of rules for each."""

from collections.abc import Iterator, Sequence

from herdsim.compiler.ir.ops import Op, lookup
from herdsim.compiler.restrictions.rule import Rule, Target
from herdsim.simulator.diagnostics import Diagnostic, Related

_MOST_RELATED = 4
_SYMBOLS = {"func.call": "callee", "air.channel.put": "chan_name", "air.channel.get": "chan_name"}


def reachable(root: Op) -> list[Op]:
    """The ops under `root`, those of the functions that they call, and the channels that they name."""
    found, seen = list(root.walk()), set[Op]()
    for op in found:
        name = op.attr(_SYMBOLS[op.name]) if op.name in _SYMBOLS else None
        if name and (symbol := lookup(op, name)) and symbol not in seen:
            seen.add(symbol)
            found += symbol.walk()
    return found


def broken_rules(rules: Sequence[Rule], ops: Sequence[Op], target: Target) -> Iterator[Diagnostic]:
    """One warning for each rule that some op breaks, at the first such op."""
    names = {op.name for op in ops}
    for rule in rules:
        concerned = names.intersection(rule.ops.split()) if rule.ops else names
        if not concerned or target.device.architecture not in rule.architectures:
            continue
        if breaking := [op for op in ops if op.name in concerned and rule.is_broken(op, target)]:
            first, *others = dict.fromkeys(op.location for op in breaking)
            related = tuple(Related(location, "and here") for location in others[:_MOST_RELATED])
            message = rule.message.format(op=breaking[0].name)
            yield Diagnostic("warning", rule.code, message, first, related, rule.hint)
