"""Which tokens say that the asynchronous ops on a buffer have finished."""

from herdsim.compiler.ir.ops import Block, Op, Value
from herdsim.compiler.ir.types import TOKEN
from herdsim.compiler.passes.buffer_flow import Flow, Origin, is_isolated, terminator_of
from herdsim.simulator.diagnostics import HerdsimError, Related, error

_REPEATING = ("scf.for", "affine.for")


def is_async(op: Op) -> bool:
    return op.dialect == "air" and bool(op.results) and op.results[0].type == TOKEN


def _tokens(values: list[Value]) -> list[Value]:
    return [value for value in values if value.type == TOKEN]


def _implied(tokens: list[Value]) -> set[Value]:
    """The tokens that have certainly fired once all of `tokens` have."""
    found: set[Value] = set()
    pending = list(tokens)
    while pending:
        token = pending.pop()
        op = token.op
        if token in found:
            continue
        found.add(token)
        if op is None:
            continue
        back = op.results.index(token) - len(op.results)
        if is_async(op):
            pending += _tokens(op.operands)
        elif op.name == "scf.parallel":
            pending.append(op.operands[back])
        elif op.name in _REPEATING:
            fired = [i for i in _token_positions(op) if op.results[i] in found]
            pending += [op.operands[i] for i in _chained(op, fired)]
        elif op.name in ("scf.if", "affine.if", "scf.index_switch"):
            found |= set.intersection(*(_implied([block.ops[-1].operands[back]]) for block in op.blocks))
    return found


def _token_positions(op: Op) -> list[int]:
    """Counted from the end, where a loop's operands, arguments, yields and results line up."""
    return [i for i in range(-len(op.results), 0) if op.results[i].type == TOKEN]


def _chained(loop: Op, positions: list[int]) -> list[int]:
    """Those of a loop's carried tokens that the next trip's, among `positions`, wait for on every trip."""
    while True:
        implied = _implied([loop.body.ops[-1].operands[i] for i in positions])
        kept = [i for i in positions if loop.body.args[i] in implied]
        if kept == positions:
            return kept
        positions = kept


def untracked(token: Value, around: Op) -> HerdsimError:
    op = token.op or around
    what = op.name if is_async(op) else f"work in {op.name}"
    message = f"cannot tell when the asynchronous {what} has finished with its buffer"
    related = [Related(around.location, f"no token of this {around.name} covers it")]
    hint = "wait for it with air.wait_all in its own block, or yield a token that depends on it"
    return error("unsupported", message, op.location, related=related, hint=hint)


def unfinished(flow: Flow, block: Block, origins: set[Origin], callers: tuple[Op, ...] = ()) -> list[Value]:
    """The tokens to wait for at the end of `block`, so that nothing in it is still using the buffers."""
    tokens: list[Value] = []
    for op in block.ops:
        joins_in = is_async(op) and flow.touches(op, origins)
        if tokens and (joins_in or (op.dialect == "air" and not is_async(op))):
            done = _implied(_tokens(op.operands))
            tokens = [token for token in tokens if token not in done]
        if is_async(op):
            tokens += op.results[:1] if joins_in else []
        elif (callee := flow.callee(op)) is not None and callee not in callers:
            if inner := flow.passed(op, origins):
                tokens += _results_after(
                    op, callee.body, unfinished(flow, callee.body, inner, (*callers, callee))
                )
        elif not is_isolated(op):
            for body in op.blocks:
                tokens += _results_after(op, body, unfinished(flow, body, origins, callers))
    tokens = list(dict.fromkeys(tokens))
    for token in list(tokens):
        others = [other for other in tokens if other is not token]
        tokens = others if token in _implied(others) else tokens
    return tokens


def _results_after(op: Op, body: Block, tokens: list[Value]) -> list[Value]:
    """Results of `op` that fire after `tokens`, which are in `body`, on every trip."""
    end = terminator_of(body)
    if not tokens:
        return []
    positions = _token_positions(op) if end and op.name != "scf.while" else []
    options = [*([i] for i in positions), positions]
    if op.name in _REPEATING:
        options = [_chained(op, option) for option in options]
    covers = [_implied([body.ops[-1].operands[i] for i in option]) for option in options]
    results = []
    for token in tokens:
        option = next((option for option, cover in zip(options, covers, strict=True) if token in cover), None)
        if option is None:
            raise untracked(token, op)
        results += [op.results[i] for i in option]
    return results
