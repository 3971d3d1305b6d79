"""Function boundaries. A function is planned once for each way in which it is called.

Its new buffers depend on the memory level of the call, and its argument types on the views that it is given,
so a function that is called in several ways becomes several functions.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from herdsim.compiler.ir.attributes import UNIT
from herdsim.compiler.ir.effects import effects_of, has_tensors
from herdsim.compiler.ir.ops import Op, lookup
from herdsim.compiler.ir.types import L3, FunctionType, MemRefType, TensorType, Type
from herdsim.compiler.passes.bufferize.analysis import analyse
from herdsim.compiler.passes.bufferize.plan import BufferPlan, Options, Signature
from herdsim.compiler.passes.bufferize.prepare import prepare
from herdsim.compiler.passes.bufferize.rewrites import rewrite
from herdsim.compiler.passes.bufferize.uses import is_opaque_tensor
from herdsim.compiler.passes.calls import call_sites, callee_of, functions_in, has_body, reachable
from herdsim.simulator.diagnostics import Diagnostic, Related, error
from herdsim.simulator.limits import MAX_NESTING

_MAX_CALL_DEPTH = min(MAX_NESTING, 32)


def _on_buffers(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


def _takes_tensors(function: Op) -> bool:
    signature = function.attributes["function_type"]
    return any(isinstance(type, TensorType) for type in signature.inputs + signature.results)


class Functions:
    """The module is not touched until every function has a plan."""

    def __init__(self, module: Op, options: Options) -> None:
        self.module = module
        self.options = options
        self._sites = call_sites(module)
        defined = [function for function in functions_in(module) if has_body(function)]
        reached = {function: reachable(function) for function in defined}
        with_tensors = set(filter(has_tensors, defined))
        with_barriers = {f for f in defined if any(effects_of(op).synchronises for op in f.walk())}
        self._affected = [function for function in defined if with_tensors.intersection(reached[function])]
        self._synchronising = {
            function for function in defined if with_barriers.intersection(reached[function])
        }
        self._plans: dict[tuple[Op, Signature], BufferPlan] = {}
        self._originals: dict[BufferPlan, Op] = {}
        self._active: list[Op] = []
        self._globals: dict[tuple[object, ...], tuple[Op, Op]] = {}
        self._taken = {op.attr("sym_name") for op in module.walk()}

    def synchronises(self, op: Op) -> bool:
        return effects_of(op).synchronises or (
            op.name == "func.call" and callee_of(op) in self._synchronising
        )

    def has_plan(self, call: Op) -> bool:
        return callee_of(call) in self._affected

    def plan_call(self, call: Op, signature: Signature) -> BufferPlan:
        function = callee_of(call)
        assert function is not None
        if function in self._active or len(self._active) > _MAX_CALL_DEPTH:
            problem = "recursive" if function in self._active else f"more than {_MAX_CALL_DEPTH} calls deep"
            message = f"func.call to @{call.attr('callee')} is {problem}, in a function that uses tensors"
            hint = "write it as a loop, or on memrefs"
            raise error("unsupported", message, call.location, hint=hint)
        return self._plan(function, signature)

    def _plan(self, function: Op, signature: Signature) -> BufferPlan:
        if (function, signature) not in self._plans:
            twin = function.clone()
            twin.parent = function.parent
            self._active.append(function)
            kept = prepare(twin, signature.level, self.options, self._global_for)
            internal = function.attr("sym_visibility") == "private" and function in self._sites
            plan = analyse(twin, signature, kept, self, internal=internal)
            self._active.pop()
            self._plans[function, signature] = plan
            self._originals[plan] = function
        return self._plans[function, signature]

    def _default_plan(self, function: Op) -> BufferPlan:
        inputs = function.attributes["function_type"].inputs
        on_buffers = tuple(map(_on_buffers, inputs)) if self.options.function_boundaries else inputs
        return self._plan(function, Signature(L3, on_buffers))

    def _unused_name(self, stem: str) -> str:
        name = next(name for i in count() if (name := f"{stem}_{i}" if i else stem) not in self._taken)
        self._taken.add(name)
        return name

    def _global_for(self, constant: Op, type: MemRefType) -> str:
        scope = constant.enclosing("builtin.module")
        assert scope is not None
        key = (scope, type, repr(constant.attributes["value"].values))
        if key not in self._globals:
            attributes = {
                "sym_name": self._unused_name("constant"),
                "sym_visibility": "private",
                "type": type,
                "initial_value": constant.attributes["value"],
                "constant": UNIT,
            }
            self._globals[key] = scope, Op("memref.global", attributes=attributes, location=constant.location)
        return str(self._globals[key][1].attr("sym_name"))

    def _needed(self) -> list[BufferPlan]:
        """The plans that the module ends up with. A function's first one keeps its name."""
        needed: dict[BufferPlan, None] = {}

        def add(plan: BufferPlan) -> None:
            if plan not in needed:
                needed[plan] = None
                for callee in plan.calls.values():
                    add(callee)

        def is_entry(function: Op) -> bool:
            is_fixed = function.attr("sym_visibility") != "private" or not self.options.function_boundaries
            return function not in self._sites or (is_fixed and _takes_tensors(function))

        entries = [self._default_plan(function) for function in self._affected if is_entry(function)]
        needed.update(dict.fromkeys(entries))
        for callee in [callee for plan in entries for callee in plan.calls.values()]:
            add(callee)
        for function in self._affected:
            if not any(self._originals[plan] is function for plan in needed):
                add(self._default_plan(function))
        return list(needed)

    def bufferize(self) -> list[Diagnostic]:
        self._check_signatures()
        plans = self._needed()
        declarations = dict(self._declared_types(plans))
        names: dict[BufferPlan, str] = {}
        for plan in plans:
            name = self._originals[plan].attr("sym_name")
            is_first = not any(self._originals[other] is self._originals[plan] for other in names)
            names[plan] = name if is_first else self._unused_name(name)
        for plan in plans:
            rewrite(plan, names, create_deallocs=self.options.create_deallocs)
        for plan in reversed(plans):
            self._install(plan.function, self._originals[plan], names[plan])
        for declaration, type in declarations.items():
            declaration.attributes["function_type"] = type
            for arg, input in zip(
                declaration.body.args if declaration.blocks else (), type.inputs, strict=False
            ):
                arg.type = input
        for scope, op in reversed(self._globals.values()):
            scope.body.insert(0, op)
        found = dict.fromkeys(note for plan in plans for note in plan.notes)
        return sorted(found, key=lambda note: note.location)

    def _install(self, function: Op, original: Op, name: str) -> None:
        if name == original.attr("sym_name"):
            original.attributes, original.blocks = function.attributes, function.blocks
            original.body.parent = original
        else:
            function.attributes.update(sym_name=name, sym_visibility="private")
            original.insert_after(function)

    def _check_signatures(self) -> None:
        for op in self.module.walk():
            if op.name == "func.func":
                signature = op.attributes["function_type"]
                for type in filter(is_opaque_tensor, signature.inputs + signature.results):
                    message = f"@{op.attr('sym_name')} cannot be bufferized: {type} is not modelled"
                    raise error(
                        "unsupported", message, op.location, hint="use a ranked tensor without an encoding"
                    )
            elif not op.enclosing("func.func") and any(isinstance(r.type, TensorType) for r in op.results):
                message = f"{op.name} cannot be bufferized: it is outside any function"
                raise error("unsupported", message, op.location, hint="move it into a func.func")

    def _declared_types(self, plans: list[BufferPlan]) -> Iterator[tuple[Op, FunctionType]]:
        """The new type of each external function that takes tensors. All its calls must agree on it."""
        if not self.options.function_boundaries:
            return
        first: dict[Op, Op] = {}
        for call in (op for plan in plans for op in plan.function.walk() if op.name == "func.call"):
            function = lookup(call, call.attr("callee"))
            if function is None or has_body(function) or not _takes_tensors(function):
                continue
            earlier = first.setdefault(function, call)
            types = tuple(value.type for value in call.operands)
            if types != tuple(value.type for value in earlier.operands):
                message = f"@{call.attr('callee')} has no body, and is given tensors in two memory levels"
                related = [Related(earlier.location, "the other call")]
                hint = "declare one function for each level"
                raise error("unsupported", message, call.location, related=related, hint=hint)
            yield function, FunctionType(types, function.attributes["function_type"].results)
        for function in functions_in(self.module):
            if not has_body(function) and function not in first and _takes_tensors(function):
                old = function.attributes["function_type"]
                yield (
                    function,
                    FunctionType(*(tuple(map(_on_buffers, types)) for types in (old.inputs, old.results))),
                )
