"""Structured control flow."""

from herdsim.compiler.ir import rules, syntax
from herdsim.compiler.ir.attributes import UNIT, DenseArray
from herdsim.compiler.ir.effects import BRANCHES, NO_EFFECTS, Effects, looping
from herdsim.compiler.ir.ops import Op, Value, constant_of
from herdsim.compiler.ir.records import define
from herdsim.compiler.ir.rules import require
from herdsim.compiler.ir.syntax import Reader, Syntax, Writer
from herdsim.compiler.ir.types import I64, INDEX, FunctionType

_BOUNDS = {"staticLowerBound": "lowerBound", "staticUpperBound": "upperBound", "staticStep": "step"}
_STATIC_BOUNDS = {theirs: f"static_{group}" for theirs, group in _BOUNDS.items()}


def _parse_for(reader: Reader, op: Op) -> None:
    """`%i` `=` lower `to` upper `step` step (`iter_args` bindings `->` types)? (`:` type)? region"""
    if reader.accept("unsigned"):
        op.attributes["unsignedCmp"] = UNIT
    counter = reader.new_name()
    for keyword in ("=", "to", "step"):
        reader.expect(keyword)
        op.operands.append(reader.operand())
    arguments, inits = syntax.parse_carried(reader, op, "iter_args")
    type = reader.type() if reader.accept(":") else INDEX
    reader.check_types(op.operands, [type] * 3)
    op.operands += inits
    reader.region(op, [(counter, type), *arguments])
    reader.attributes(op)


def _print_for(writer: Writer, op: Op) -> str:
    counter = op.body.args[0]
    lower, upper, step = map(writer.value, op.operands[:3])
    text = " unsigned" if "unsignedCmp" in op.attributes else ""
    text += f" {writer.define([counter])[0]} = {lower} to {upper} step {step}{syntax.carried(writer, op, 'iter_args')}"
    text += "" if counter.type == INDEX else f" : {counter.type}"
    return f"{text} {writer.region(op.body)}{writer.attributes(op, ['unsignedCmp'])}"


def _for(op: Op) -> None:
    rules.alike(*op.operands[:3])
    rules.carries(op, op.operands[3:])
    rules.body(op, op.body, rules.types_of(op.operands[2:]), rules.types_of(op.results))


def _parse_if(reader: Reader, op: Op) -> None:
    op.operands = [reader.operand()]
    syntax.parse_branches(reader, op)


def _print_if(writer: Writer, op: Op) -> str:
    return f" {writer.value(op.operands[0])}{syntax.branches(writer, op)}"


def _parse_parallel(reader: Reader, op: Op) -> None:
    """`(` ids `)` `=` lowers `to` uppers `step` steps (`init` values)? (`->` types)? region"""
    ids = reader.enclosed("(", reader.new_name)
    bounds = []
    for keyword in ("=", "to", "step"):
        reader.expect(keyword)
        bounds.append(reader.enclosed("(", reader.operand))
    syntax.set_groups(op, *bounds, reader.enclosed("(", reader.operand) if reader.accept("init") else [])
    syntax.parse_arrow(reader, op)
    last = reader.region(op, [(name, INDEX) for name in ids]).ops[-1]
    if last.name == "scf.yield" and not last.operands:
        # Before 2024, `scf.reduce` was an ordinary op and the body ended with `scf.yield`.
        if len(op.body.ops) > 1 and op.body.ops[-2].name == "scf.reduce":
            last.detach()
        else:
            last.name = "scf.reduce"
    elif len(op.body.ops) > 1 and op.body.ops[-2].name == last.name == "scf.reduce":
        raise reader.reject("an scf.parallel has one scf.reduce, with a region for each result")
    reader.attributes(op)


def _print_parallel(writer: Writer, op: Op) -> str:
    lower, upper, steps, inits = (
        writer.values(op.group(name)) for name in ("lower", "upper", "steps", "inits")
    )
    text = f" ({', '.join(writer.define(op.body.args))}) = ({lower}) to ({upper}) step ({steps})"
    text += f" init ({inits})" if inits else ""
    return f"{text}{syntax.arrow(op.results)} {writer.region(op.body)}{writer.attributes(op)}"


def _grid(op: Op, *bounds: list[Value] | list[Value | int]) -> int:
    rank = len(bounds[0])
    require(all(len(bound) == rank for bound in bounds), "needs as many lower bounds, upper bounds and steps")
    steps = [constant_of(step) for step in bounds[2]]
    require(all(step is None or step > 0 for step in steps), "needs steps above zero")
    return rank


def _parallel(op: Op) -> None:
    rank = _grid(op, op.group("lower"), op.group("upper"), op.group("steps"))
    require(rank, "needs at least one dimension")
    rules.carries(op, op.group("inits"))
    rules.body(op, op.body, [INDEX] * rank, rules.types_of(op.results))


def _parse_reduce(reader: Reader, op: Op) -> None:
    """(`(` values `:` types `)` region (`,` region)*)?"""
    if reader.accept("("):
        op.operands = reader.operands()
        is_older = reader.accept(")")  # `(%value) : type`
        reader.expect(":")
        reader.types_of(op.operands)
        if not is_older:
            reader.expect(")")
        reader.separated(lambda: reader.region(op))
    reader.attributes(op)


def _print_reduce(writer: Writer, op: Op) -> str:
    if not op.operands:
        return writer.attributes(op)
    regions = ", ".join(writer.region(block, label=True) for block in op.blocks)
    return (
        f"({writer.values(op.operands)} : {syntax.type_list(op.operands)}) {regions}{writer.attributes(op)}"
    )


def _reduce(op: Op) -> None:
    require(len(op.blocks) == len(op.operands), "needs one region for each value that it reduces")
    for value, block in zip(op.operands, op.blocks, strict=True):
        rules.body(op, block, [value.type] * 2, [value.type])


def _parse_forall(reader: Reader, op: Op) -> None:
    """`(` ids `)` (`in` uppers | `=` lowers `to` uppers `step` steps) shared-outs? region"""
    ids = reader.enclosed("(", reader.new_name)
    bounds: list[tuple[list[Value], DenseArray]] = []
    if reader.accept("in"):
        zeros, ones = (DenseArray(I64, (number,) * len(ids)) for number in (0, 1))
        bounds = [([], zeros), reader.mixed("("), ([], ones)]
    else:
        for keyword in ("=", "to", "step"):
            reader.expect(keyword)
            bounds.append(reader.mixed("("))
    arguments, outputs = syntax.parse_carried(reader, op, "shared_outs")
    syntax.set_groups(op, *(values for values, _ in bounds), outputs)
    op.attributes.update(zip(_STATIC_BOUNDS.values(), (static for _, static in bounds), strict=True))
    reader.region(op, [*((name, INDEX) for name in ids), *arguments])
    reader.attributes(op)


def _print_forall(writer: Writer, op: Op) -> str:
    lower, upper, step = (
        writer.mixed(op.group(name), op.attr(f"static_{name}")) for name in _BOUNDS.values()
    )
    normal = set(op.mixed("lowerBound")) <= {0} and set(op.mixed("step")) <= {1}
    text = f" ({', '.join(writer.define(op.body.args[: len(op.mixed('step'))]))})"
    text += f" in ({upper})" if normal else f" = ({lower}) to ({upper}) step ({step})"
    text += syntax.carried(writer, op, "shared_outs")
    return f"{text} {writer.region(op.body)}{writer.attributes(op, _STATIC_BOUNDS.values())}"


def _forall(op: Op) -> None:
    rank = _grid(op, op.mixed("lowerBound"), op.mixed("upperBound"), op.mixed("step"))
    rules.carries(op, op.group("outputs"))
    rules.body(op, op.body, [INDEX] * rank + rules.types_of(op.results), [])


def _parse_while(reader: Reader, op: Op) -> None:
    """bindings? `:` function-type region `do` region (`attributes` dictionary)?"""
    arguments, op.operands = syntax.parse_bindings(reader) if reader.peek() == "(" else ([], [])
    reader.expect(":")
    signature = reader.function_type()
    reader.check_types(op.operands, signature.inputs)
    syntax.add_results(op, signature.results)
    reader.region(op, arguments)
    reader.expect("do")
    reader.region(op)
    reader.attributes(op, "attributes")


def _print_while(writer: Writer, op: Op) -> str:
    signature = FunctionType(tuple(v.type for v in op.operands), tuple(v.type for v in op.results))
    text = f" {syntax.bindings(writer, op.body.args, op.operands)}" if op.operands else ""
    text += f" : {signature} {writer.region(op.body)} do {writer.region(op.blocks[1], label=True)}"
    return text + writer.attributes(op, (), "attributes")


def _while(op: Op) -> None:
    rules.same_types("has a block that takes", op.body.args, "it passes", rules.types_of(op.operands))
    condition = rules.terminator(op, op.body, "scf.condition")
    rules.same_types(
        "gives", condition.operands[1:], "its scf.while needs", rules.types_of(op.results), condition
    )
    rules.body(op, op.blocks[1], rules.types_of(op.results), rules.types_of(op.operands))


def _parse_switch(reader: Reader, op: Op) -> None:
    """value attributes? (`->` types)? (`case` integer region)* `default` region"""
    op.operands = [reader.operand()]
    reader.attributes(op)
    if reader.accept("->"):
        syntax.add_results(op, reader.separated(reader.type))
    cases = []
    while reader.accept("case"):
        cases.append(reader.integer())
        reader.region(op)
    reader.expect("default")
    reader.region(op)
    op.blocks.insert(0, op.blocks.pop())
    op.attributes["cases"] = DenseArray(I64, tuple(cases))


def _print_switch(writer: Writer, op: Op) -> str:
    text = f" {writer.value(op.operands[0])}{writer.attributes(op, ['cases'])}"
    text += f" -> {syntax.type_list(op.results)}" if op.results else ""
    for case, block in zip(op.attr("cases"), op.blocks[1:], strict=True):
        text += f"{writer.newline()}case {case} {writer.region(block)}"
    return f"{text}{writer.newline()}default {writer.region(op.body)}"


def _switch(op: Op) -> None:
    cases = op.attr("cases")
    require(len(op.blocks) == len(cases) + 1, "needs a default region, and one for each case")
    require(len(set(cases)) == len(cases), f"has the same case twice in {list(cases)}")
    rules.gives_results(op)


# fmt: off
define("scf.for", "integer integer integer any* -> any*", _for, attributes="unsignedCmp?:flag", effects=looping,
    blocks=1, ends_with="scf.yield?", syntax=Syntax(_parse_for, _print_for),
    builder="results_:types lowerBound:bound upperBound:bound step:bound initArgs:values unsignedCmp:unit?"
        " region:region")
define("scf.if", "i1 -> any*", rules.if_else, effects=BRANCHES,
    blocks=2, ends_with="scf.yield?", syntax=Syntax(_parse_if, _print_if),
    builder="results_:types condition:condition thenRegion:region elseRegion:region")
define("scf.parallel", "lower:index* upper:index* steps:index* inits:any* -> any*", _parallel,
    effects=Effects(regions="parallel"),
    blocks=1, ends_with="scf.reduce?", syntax=Syntax(_parse_parallel, _print_parallel),
    builder="results_:types lowerBound:indices upperBound:indices step:indices initVals:values region:region")
define("scf.reduce", "any*", _reduce, terminator=True, effects=NO_EFFECTS,
    blocks=None, ends_with="scf.reduce.return", syntax=Syntax(_parse_reduce, _print_reduce),
    builder="operands_:values num_reductions:regions")
define("scf.reduce.return", "any", terminator=True, effects=NO_EFFECTS,
    syntax="$value {} : <type value>", builder="result")
define("scf.forall", "lowerBound:mixed upperBound:mixed step:mixed outputs:tensor* -> tensor*", _forall,
    effects=lambda op: looping(op)._replace(regions="parallel"), blocks=1,
    ends_with="scf.forall.in_parallel?", syntax=Syntax(_parse_forall, _print_forall), renamed=_STATIC_BOUNDS,
    harmless="mapping",
    builder="results_:types dynamicLowerBound:indices dynamicUpperBound:indices dynamicStep:indices"
        " staticLowerBound:dense staticUpperBound:dense staticStep:dense outputs:values mapping:attribute?"
        " region:region")
define("scf.forall.in_parallel", "", rules.takes_no_arguments, terminator=True, effects=Effects(regions="once"),
    blocks=1, syntax="<region> {}", builder="InParallelOp region:region")
# The first block of `scf.while` ends with `scf.condition` instead.
define("scf.while", "any* -> any*", _while, effects=NO_EFFECTS,
    blocks=2, ends_with="scf.yield", syntax=Syntax(_parse_while, _print_while),
    builder="results_:types inits:values before:region after:region")
define("scf.condition", "i1 any*", terminator=True, effects=NO_EFFECTS,
    syntax="($condition) {} <typed values>", builder="condition args:values")
define("scf.index_switch", "index -> any*", _switch, attributes="cases:integers", effects=BRANCHES,
    blocks=None, ends_with="scf.yield?", syntax=Syntax(_parse_switch, _print_switch),
    builder="results_:types arg:index cases:dense defaultRegion:region num_caseRegions:regions")
define("scf.execute_region", "-> any*", rules.gives_results, blocks=1, jumps=True, ends_with="scf.yield",
    effects=BRANCHES, syntax="<arrow> <flag no_inline> <region> {}",
    builder="result:types no_inline:unit? region:region")
define("scf.yield", "any*", terminator=True, effects=NO_EFFECTS, syntax=syntax.YIELD, builder="results_:values")
