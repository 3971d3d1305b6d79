"""Rewrites clang's IR of a kernel so that the optimiser sees what Peano's sees.

On the host, each operation of the AIE API is a function that works on memory. Here its body becomes one pure
instruction on values, whose name says what it does. Vectors then live in registers, and the optimiser inlines, unrolls,
hoists and drops as it would for the core.
"""

from __future__ import annotations

import functools
import platform
import re
from typing import NamedTuple

from herdsim.simulator.kernels.cxx.paths import is_own_header
from herdsim.simulator.kernels.cycles.llvm import DEFINITION, Module, split, type_in

# LLVM takes a function with this prefix to cost one instruction.
PREFIX = "llvm.herdsim."
LEAST_TRIPS = "herdsim.least_trips"

_ELEMENTS = {
    "__bf16": "bf16", "float": "f32", "double": "f64", "_Float16": "f16", "bool": "i8", "char": "i8", "short": "i16",
    "int": "i32", "long": "i64", "nibble": "i4", "bfp16ebs8": "bfp16",
}  # fmt: skip
_ELEMENT = re.compile(rf"\b({'|'.join(_ELEMENTS)})\b")
_REGISTER = re.compile(r"\b(?:block_)?(vector|accum)<(.*?), (\d+)U>")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_restrict_type", "DW_TAG_volatile_type")
_SCALARS = {"bf16": "bfloat", "f16": "half", "f32": "float", "f64": "double"}
# The hooks that are left in a kernel's own code. A rule that the host checks costs a core nothing.
_HOOKS = {"herdsim_read": "ret void", "herdsim_write": "ret void", "herdsim_fault": "unreachable"}


class _Typed(NamedTuple):
    """A C++ type. `kind` is as in `bf16x32`, and `i32x1` for any that holds no numbers."""

    kind: str
    size_bytes: int
    is_const: bool = False

    @property
    def is_register(self) -> bool:
        return not self.kind.endswith("x1")

    @property
    def ir(self) -> str:
        dtype, _, lanes = self.kind.partition("x")
        if not self.is_register and self.size_bytes <= 16:
            return _SCALARS.get(dtype) or f"i{8 * self.size_bytes}"
        width, rest = divmod(self.size_bytes, int(lanes))
        width = width if width in (2, 4, 8) and not rest else 1
        return f"<{self.size_bytes // width} x i{8 * width}>"


def _kind(name: str) -> str:
    register = _REGISTER.search(name)
    if register is None:
        return f"{_ELEMENTS.get(name.split()[-1], 'i32') if name else 'i32'}x1"
    element = _ELEMENT.search(register[2])
    dtype = _ELEMENTS[element[1]] if element else "i32"
    dtype = dtype.replace("i", "acc") if register[1] == "accum" else dtype
    return f"{dtype}x{int(register[3]) * (1 + ('complex' in register[2]))}"


def _typed(module: Module, node: str) -> _Typed:
    """Of a parameter, or of what it refers to."""
    is_const, is_inside = False, False
    while (tag := module.field(node, "tag")) in _ALIASES or (
        not is_inside and ("reference" in tag or "DIFlagObjectPointer" in module.node(node))
    ):
        is_const |= tag == "DW_TAG_const_type"
        is_inside |= tag not in _ALIASES
        node = module.field(node, "baseType")
    return _Typed(_kind(module.field(node, "name")), int(module.field(node, "size") or 0) // 8, is_const)


class _Stub:
    """The new body of one operation."""

    def __init__(self, module: Module, found: re.Match[str], declarations: dict[str, str]) -> None:
        self._declarations, self.lines = declarations, list[str]()
        subprogram = found[4].rpartition("!")[2]
        self._full_name = module.field(subprogram, "name")
        self._name = self._full_name.partition("<")[0].replace("operator=", "assign")
        result, *nodes = module.members(module.field(module.field(subprogram, "type"), "types"))
        self._returns, pieces = type_in(found[1]), split(found[3])
        self._result, self._target = _typed(module, result), ""
        if pieces and "sret(" in pieces[0]:
            self._target = pieces.pop(0).rpartition(" ")[2]
        # A small structure may be passed in pieces. Its type is then of no interest.
        types = [_typed(module, node) for node in nodes] if len(nodes) == len(pieces) else []
        self._parameters = [
            (piece.rpartition(" ")[2], type_in(piece), types[i] if types else _Typed("i32x1", 0))
            for i, piece in enumerate(pieces)
        ]
        self._references = {
            piece.rpartition(" ")[2] for piece in pieces if re.search(r"dereferenceable\(|byval\(", piece)
        }
        self._is_stream = "buffer_stream" in module.field(module.field(subprogram, "scope"), "name")
        self._write()

    def _add(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def _load(self, kind: str, address: str) -> str:
        return self._add(f"load {kind}, ptr {address}, align 1")

    def _store(self, kind: str, value: str, address: str) -> None:
        self.lines.append(f"store {kind} {value}, ptr {address}, align 1")

    def _call(self, name: str, result: _Typed, operands: list[tuple[str, str, str]]) -> str:
        """Each operand is its kind, its type in the IR and its value."""
        types = ", ".join(ir for _, ir, _ in operands)
        words = f"{PREFIX}{name}.{'.'.join([result.kind, *(kind for kind, _, _ in operands)])}"
        symbol = self._declarations.setdefault(
            f"{result.ir} @{words}.#({types})", f"{words}.{len(self._declarations)}"
        )
        return self._add(f"call {result.ir} @{symbol}({', '.join(f'{ir} {v}' for _, ir, v in operands)})")

    def _aligned(self, typed: _Typed, value: str, alignment: str) -> str:
        """Marks a vector whose address is not promised to be on a boundary."""
        marked = self._call("unaligned", typed, [(typed.kind, typed.ir, value)])
        holds = self._add(f"icmp uge i32 {alignment}, {min(typed.size_bytes & -typed.size_bytes, 32)}")
        return self._add(f"select i1 {holds}, {typed.ir} {value}, {typed.ir} {marked}")

    def _write(self) -> None:
        name, result = self._name, self._result
        names, types = [p[0] for p in self._parameters], [p[2] for p in self._parameters]
        value = ""
        if name == "load_from":
            value = self._aligned(result, self._load(result.ir, names[0]), names[1])
        elif name == "store_to":
            stored = self._aligned(types[0], self._load(types[0].ir, names[0]), names[2])
            self._store(types[0].ir, stored, names[1])
        elif name in ("vector", "accum", "assign") and types[1].is_register:
            self._store(types[0].ir, self._load(types[0].ir, names[1]), names[0])
        elif name == "place":
            self.lines.append(f"ret ptr {self._step(names[0], names[1], result.size_bytes)}")
            return
        elif self._is_stream:
            item, address = result if name == "pop" else types[1], self._load("ptr", names[0])
            self._store("ptr", self._step(address, "1", item.size_bytes), names[0])
            if name == "pop":
                value = self._load(item.ir, address)
            else:
                self._store(item.ir, self._load(item.ir, names[1]), address)
        else:
            value = self._compute()
        self._finish(value)

    def _step(self, address: str, index: str, size_bytes: int) -> str:
        return self._add(f"getelementptr inbounds [{size_bytes} x i8], ptr {address}, i32 {index}")

    def _compute(self) -> str:
        name, operands, outputs = self._name, [], []
        for parameter, ir, typed in self._parameters:
            if parameter not in self._references:
                operands += [(typed.kind, ir, parameter)] * (ir != "ptr")
            elif typed.is_register or 0 < typed.size_bytes <= 16:
                outputs += [(parameter, typed)] * (typed.is_register and not typed.is_const)
                if name != "vector" and not (name.startswith("load_lut") and outputs):
                    operands.append((typed.kind, typed.ir, self._load(typed.ir, parameter)))
        if name in ("multiply_matrices", "slide"):
            sizes = re.findall(r"-?\d+|true|false", self._full_name)[:4]
            name += "".join(f"_{size.lstrip('-')}" for size in sizes)
        if name.startswith("multiply_matrices"):
            (kind, ir, total), (_, _, replace), *factors = operands
            operands = [
                *factors,
                (kind, ir, self._add(f"select i1 {replace}, {ir} zeroinitializer, {ir} {total}")),
            ]
            name += "_transposed" * ("transposed" in self._full_name)
        for number, (parameter, typed) in enumerate(outputs):
            self._store(typed.ir, self._call(name + "_" * number, typed, operands), parameter)
        if outputs or not self._result.size_bytes:
            if name == "fft_stage":
                self.lines.append("call void @herdsim_unknown()")
            return ""
        return self._call(name, self._result, operands)

    def _finish(self, value: str) -> None:
        returns, ir = self._returns, self._result.ir
        if self._target:
            self._store(ir, value, self._target)
        if returns == "void":
            self.lines.append("ret void")
        elif not value:
            self.lines.append(f"ret {returns} {self._parameters[0][0] if returns == 'ptr' else 'undef'}")
        elif returns == ir:
            self.lines.append(f"ret {ir} {value}")
        else:
            # The host returns a small structure in registers of its own choice.
            self.lines.insert(0, f"%slot = alloca [{max(self._result.size_bytes, 16)} x i8], align 16")
            self._store(ir, value, "%slot")
            self.lines.append(f"ret {returns} {self._load(returns, '%slot')}")


def for_the_host(text: str) -> str:
    """flags.py passes a loop's least count of trips off as a hint of the vectoriser, which is not to heed it."""
    return text.replace('!"llvm.loop.interleave.count"', f'!"{LEAST_TRIPS}"')


def for_the_core(text: str) -> str:
    module, declarations = Module(text), dict[str, str]()
    groups = dict(re.findall(r"^attributes (#\d+) = \{(.*)\}$", text, re.M))
    is_api = functools.cache(is_own_header)
    inline, pure = f"#{len(groups)}", f"#{len(groups) + 1}"

    def define(found: re.Match[str]) -> str:
        group = re.search(r"#\d+", found[4])
        if group is None or " noinline " not in groups[group[0]] or found[2].startswith("__trunc"):
            return found[0]
        if not is_api(module.file(found[4].rpartition("!")[2])):
            return found[0]
        body = "".join(f"  {line}\n" for line in _Stub(module, found, declarations).lines)
        parameters = re.sub(r"\b(noalias|noundef) ", "", found[3])
        return f"define internal {type_in(found[1])} @{found[2]}({parameters}) {inline} {{\n{body}}}"

    def hook(found: re.Match[str]) -> str:
        return f"define internal void @{found[1]}({found[2]}) {inline} {{\n  {_HOOKS[found[1]]}\n}}"

    text = DEFINITION.sub(define, text)
    text = re.sub(rf"^declare .*@({'|'.join(_HOOKS)})\((.*)\).*$", hook, text, flags=re.M)
    text = re.sub(
        r"^ +#dbg_.*\n|^@llvm\.compiler\.used.*\n|, (retainedNodes|imports|enums|templateParams): !\d+",
        "",
        text,
        flags=re.M,
    )
    text = re.sub(
        r', sanitize_address_dyninit| (nomerge|sanitize_address|"(target-cpu|target-features|tune-cpu)"="[^"]*")',
        "",
        text,
    )
    text = for_the_host(text).replace('!"llvm.loop.vectorize.', '!"herdsim.vectorize.')
    # The host lets counters wrap. Peano takes it that they do not, and so can work out the trips of more loops.
    text = text.replace(" = add i32 ", " = add nsw i32 ")
    # What the optimiser unrolls depends on its target, which must not be the host's processor.
    target = ' "target-cpu"="x86-64-v4" "target-features"="+avx512bw"' * (platform.machine() == "x86_64")
    text = re.sub(r"^(attributes #\d+ = \{.*) \}$", rf"\1{target} }}", text, flags=re.M)
    declared = (
        f"declare {key.partition(' @')[0]} @{name}{key.partition('#')[2]} {pure}\n"
        for key, name in declarations.items()
    )
    return (
        f"{text}{''.join(declared)}declare void @herdsim_unknown()\n"
        f"attributes {inline} = {{ alwaysinline nounwind{target} }}\n"
        f"attributes {pure} = {{ nounwind willreturn speculatable memory(none) }}\n"
    )
