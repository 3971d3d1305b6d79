import pytest

from herdsim import run_pass
from herdsim.air.dialects import air, memref
from herdsim.air.ir import IntegerAttr, IntegerType, MemRefType, Module
from herdsim.simulator.diagnostics import InputError, ProgramError, UnsupportedError
from support.pass_text import assert_adds, assert_becomes, assert_unchanged, nameless, transformed

PASS = "buffer-results-to-out-params"
HOIST = PASS + "{hoist-static-allocs}"
M, IN_L2 = "memref<4xi32>", "memref<4xi32, 1>"

RETURNS = f"""
    func.func @make(%x: i32) -> ({M}, i32) {{
      %a = memref.alloc() : {M}
      linalg.fill ins(%x : i32) outs(%a : {M})
      return %a, %x : {M}, i32
    }}
    func.func @main(%x: i32, %to: {M}) -> i32 {{
      %r, %y = func.call @make(%x) : (i32) -> ({M}, i32)
      memref.copy %r, %to : {M} to {M}
      return %y : i32
    }}"""


def converted(out=M, copy=None, alloc="memref.alloc", mark=""):
    body = f"""
      %a = memref.alloc() : {M}
      linalg.fill ins(%x : i32) outs(%a : {M})
      {copy or f"memref.copy %a, %out : {M} to {out}"}"""
    return f"""
    func.func @make(%x: i32, %out: {out} {mark}) -> i32 {{
      {f"linalg.fill ins(%x : i32) outs(%out : {out})" if copy == "" else body}
      return %x : i32
    }}
    func.func @main(%x: i32, %to: {M}) -> i32 {{
      %r = {alloc}() : {out}
      %y = func.call @make(%x, %r) : (i32, {out}) -> i32
      memref.copy %r, %to : {out} to {M}
      return %y : i32
    }}"""


DMA = f"air.dma_memcpy_nd (%out[] [] [], %a[] [] []) : ({M}, {M})"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", converted()),
        ("hoist-static-allocs", converted(copy="")),
        ("add-result-attr", converted(mark="{bufferize.result}")),
        ("level=L2", converted(IN_L2)),
        ("level=L2 hoist-static-allocs", converted(IN_L2, copy="")),
        ("copy=dma", converted(copy=DMA)),
        ("copy=linalg.copy", converted(copy=f"linalg.copy ins(%a : {M}) outs(%out : {M})")),
        ("functions=make", converted()),
        ("functions=main", RETURNS),
    ],
)
def test_options(options, expected):
    assert_becomes(RETURNS, f"{PASS}{{{options}}}", expected)


def test_a_level_chosen_by_a_function_and_a_filter():
    assert_becomes(RETURNS, PASS, converted(IN_L2), allocation_fn=lambda type, call: "L2")
    assert_unchanged(RETURNS, PASS, filter=lambda function: function.name.value != "make")


def test_python_functions_written_with_the_builders():
    def on_the_stack(type, call):
        level = IntegerAttr.get(IntegerType.get_signless(64), air.MemorySpace.L2)
        return memref.AllocaOp(MemRefType.get(type.shape, type.element_type, memory_space=level), [], [])

    module = Module.parse(RETURNS)
    run_pass(
        module,
        PASS,
        allocation_fn=on_the_stack,
        copy_fn=lambda source, target: air.dma_memcpy_nd(target, source),
        filter=lambda function: function.name.value == "make",
    )
    dma = f"air.dma_memcpy_nd (%out[] [] [], %a[] [] []) : ({IN_L2}, {M})"
    assert nameless(module.op) == nameless(Module.parse(converted(IN_L2, dma, "memref.alloca")).op)


@pytest.mark.parametrize(
    ("made", "instead"),
    [
        (f"%a = memref.alloca() : {M}", ""),
        (f'%a = "gpu.alloc"() : () -> {M}', ""),
        (f"%a = bufferization.clone %in : {M} to {M}", f"memref.copy %in, %a : {M} to {M}"),
        (
            f"%t, %a = air.execute -> ({M}) {{ %n = memref.alloc() : {M} air.execute_terminator %n : {M} }}",
            "%t = air.execute { }",
        ),
    ],
)
def test_any_allocation_is_hoisted(made, instead):
    use = f"memref.copy %a, %in : {M} to {M}"
    assert_becomes(
        f"func.func @f(%in: {M}) -> {M} {{ {made}\n {use}\n return %a : {M} }}",
        HOIST,
        f"func.func @f(%in: {M}, %a: {M}) {{ {instead}\n {use}\n return }}",
    )


def test_only_the_first_return_of_an_allocation_is_hoisted():
    assert_adds(
        f"""
        - func.func @f(%in: {M}) -> ({M}, {M}, {M}) {{
        -   %a = memref.alloc() : {M}
        -   return %a, %a, %in : {M}, {M}, {M}
        + func.func @f(%in: {M}, %a: {M}, %b: {M}, %c: {M}) {{
        +   memref.copy %a, %b : {M} to {M}
        +   memref.copy %in, %c : {M} to {M}
        +   return
          }}""",
        HOIST,
    )


def test_a_result_that_is_passed_on_needs_no_copy():
    assert_adds(
        f"""
        - func.func private @external() -> {M}
        - func.func @f() -> {M} {{
        -   %r = func.call @external() : () -> {M}
        -   return %r : {M}
        + func.func private @external({IN_L2})
        + func.func @f(%r: {IN_L2}) {{
        +   func.call @external(%r) : ({IN_L2}) -> ()
        +   return
          }}""",
        PASS + "{hoist-static-allocs level=L2 modify-external-functions}",
    )


def test_a_dynamic_layout_is_cast_in_the_caller():
    loose = "memref<4xi32, strided<[?], offset: ?>>"
    assert_adds(
        f"""
        - func.func @f() -> {loose} {{
        -   %a = memref.alloc() : {M}
        -   %r = memref.cast %a : {M} to {loose}
        -   return %r : {loose}
        + func.func @f(%a: {M}) {{
        +   return
          }}
          func.func @main(%to: {M}) {{
        -   %r = func.call @f() : () -> {loose}
        +   %a = memref.alloc() : {M}
        +   %r = memref.cast %a : {M} to {loose}
        +   func.call @f(%a) : ({M}) -> ()
            memref.copy %r, %to : {loose} to {M}
            return
          }}""",
        HOIST,
    )


def test_a_new_level_reaches_views_and_stops_at_fixed_types():
    assert_adds(
        f"""
        - func.func private @make() -> {M}
        + func.func private @make({IN_L2})
          func.func private @use(memref<2xi32>)
          func.func @main() {{
        -   %r = func.call @make() : () -> {M}
        -   %v = memref.subview %r[0] [2] [1] : {M} to memref<2xi32>
        +   %r = memref.alloc() : {IN_L2}
        +   func.call @make(%r) : ({IN_L2}) -> ()
        +   %w = memref.subview %r[0] [2] [1] : {IN_L2} to memref<2xi32, 1>
        +   %v = memref.memory_space_cast %w : memref<2xi32, 1> to memref<2xi32>
            func.call @use(%v) : (memref<2xi32>) -> ()
            return
          }}""",
        PASS + "{level=L2 functions=make}",
    )


def test_the_copy_waits_for_asynchronous_writes():
    assert_adds(
        f"""
        - func.func @f(%in: {M}) -> {M} {{
        + func.func @f(%in: {M}, %out: {M}) {{
            %a = memref.alloc() : {M}
            %t = air.dma_memcpy_nd async (%a[] [] [], %in[] [] []) : ({M}, {M})
        -   return %a : {M}
        +   air.wait_all [%t]
        +   memref.copy %a, %out : {M} to {M}
        +   return
          }}""",
        PASS,
    )


@pytest.mark.parametrize(
    ("type", "problem"),
    [
        ("memref<?xi32>", "a dynamic shape"),
        ("memref<*xi32>", "a dynamic shape"),
        ("memref<4xi32, strided<[2]>>", "not row-major"),
    ],
)
def test_a_result_that_a_caller_cannot_allocate(type, problem):
    text = f"""func.func private @f() -> {type}
        func.func @main() {{
          %r = func.call @f() : () -> {type}
          return
        }}"""
    with pytest.raises(UnsupportedError, match=f"result 0 of @f.*{problem}") as caught:
        transformed(text, f"{PASS}{{modify-external-functions}}")
    assert caught.value.diagnostic.line == 3


@pytest.mark.parametrize(
    "allocate",
    [
        lambda type, call: None,
        lambda type, call: "L4",
        lambda type, call: memref.AllocOp(MemRefType.get([5], type.element_type), [], []),
    ],
)
def test_a_failed_allocation(allocate):
    with pytest.raises(ProgramError, match="failed to allocate result 0 of @make") as caught:
        transformed(RETURNS, PASS, allocation_fn=allocate)
    assert caught.value.diagnostic.line == 8


def test_a_failed_copy():
    with pytest.raises(ProgramError, match="failed to copy"):
        transformed(RETURNS, PASS, copy_fn=lambda source, target: None)


def test_calls_must_agree_on_the_level():
    levels = iter(["L1", "L2"])
    twice = RETURNS.replace(
        "memref.copy", f"%s, %z = func.call @make(%x) : (i32) -> ({M}, i32)\n memref.copy"
    )
    with pytest.raises(ProgramError, match=r"memref<4xi32, 1> here, but was a memref<4xi32, 2>"):
        transformed(twice, PASS, allocation_fn=lambda type, call: next(levels))


def test_bad_options():
    with pytest.raises(InputError, match="choose from make, main"):
        transformed(RETURNS, PASS + "{functions=mkae}")
    with pytest.raises(InputError, match="give one of them"):
        transformed(RETURNS, PASS + "{level=L1}", allocation_fn=lambda type, call: "L2")


@pytest.mark.parametrize(
    ("options", "inputs"), [("", 0), ("modify-external-functions", 1), ("functions=make", 1)]
)
def test_an_external_function_keeps_its_signature_unless_asked(options, inputs):
    text = f"func.func private @make() -> {M} func.func @f() {{ %r = func.call @make() : () -> {M} return }}"
    module, _ = transformed(text, f"{PASS}{{{options}}}")
    signature = module.body.ops[0].attributes["function_type"]
    assert (len(signature.inputs), len(signature.results)) == (inputs, 1 - inputs)
