import pytest

from herdsim.compiler.passes.address_groups import ADDRESS_GROUP
from support.pass_text import assert_adds, assert_unchanged, transformed

SHORTEN, HOIST, SHARE = "optimize-allocation-liveness", "buffer-loop-hoisting", "share-buffer-addresses"
M = "memref<4xi32, 2>"
LOOP = "scf.for %i = %n to %n step %n {"


def function(body):
    return f"func.func @f(%in: {M}, %n: index, %c: i1) {{\n{body}\nreturn\n}}"


def copy(source, target, type=M):
    return f"memref.copy %{source}, %{target} : {type} to {type}"


def test_a_buffer_lives_from_its_first_use_to_its_last():
    body = f"""
        - %a = memref.alloc() : {M}
        - %view = memref.cast %a : {M} to {M}
          {copy("in", "in")}
        + %a = memref.alloc() : {M}
        + %view = memref.cast %a : {M} to {M}
          {copy("in", "a")}
          {LOOP}
            {copy("view", "in")}
        -   memref.dealloc %a : {M}
          }}
        + memref.dealloc %a : {M}
          {copy("in", "in")}"""
    assert_adds(function(body), SHORTEN)
    assert_unchanged(function(body.replace("+ ", "// ").replace("- ", "")), SHORTEN, filter=lambda op: False)


def test_a_guarded_deallocation_moves_up_with_its_flag():
    guard = ["%not = arith.xori %c, %owned : i1", f"scf.if %not {{ memref.dealloc %r : {M} }}"]
    body = f"""
          %r, %owned = scf.if %c -> ({M}, i1) {{
            %a = memref.alloc() : {M}
            scf.yield %a, %c : {M}, i1
          }} else {{
            scf.yield %in, %c : {M}, i1
          }}
          {copy("r", "in")}
        + {guard[0]}
        + {guard[1]}
          %other = arith.addi %n, %n : index
        - {guard[0]}
        - {guard[1]}"""
    assert_adds(function(body), SHORTEN)


@pytest.mark.parametrize("spec", [SHORTEN, HOIST, SHARE])
@pytest.mark.parametrize(
    "use",
    [
        f"%t = air.dma_memcpy_nd async (%in[] [] [], %a[] [] []) : ({M}, {M})",
        f'%k = "other.keep"(%a) : ({M}) -> {M}',
    ],
)
def test_a_buffer_whose_uses_are_not_all_in_order_is_left_alone(spec, use):
    body = f"""{LOOP}
        %a = memref.alloc() : {M}
        {use}
        %b = memref.alloc() : {M}
        {copy("in", "b")}
        memref.dealloc %b : {M}
        memref.dealloc %a : {M}
    }}"""
    assert_unchanged(function(body), spec, filter=lambda op: spec == SHARE or op.op.result.name == "a")


def test_an_allocation_leaves_the_loops_in_which_its_size_is_fixed():
    loose = "memref<?xi32>"
    body = f"""
        + %a = memref.alloc() : {M}
          {LOOP}
        +   %size = arith.addi %i, %n : index
        +   %b = memref.alloc(%size) : {loose}
            affine.for %j = 0 to 4 {{
        -     %a = memref.alloc() : {M}
        -     %size = arith.addi %i, %n : index
        -     %b = memref.alloc(%size) : {loose}
              %d = memref.alloc(%j) : {loose}
              {copy("in", "a")}
        -     memref.dealloc %a : {M}
        -     memref.dealloc %b : {loose}
            }}
        +   memref.dealloc %b : {loose}
          }}
        + memref.dealloc %a : {M}"""
    assert_adds(function(body), HOIST)


@pytest.mark.parametrize(
    "body",
    [
        f"""%r = scf.for %i = %n to %n step %n iter_args(%old = %in) -> ({M}) {{
              %a = memref.alloc() : {M}
              scf.yield %a : {M}
            }}""",
        f"scf.parallel (%i) = (%n) to (%n) step (%n) {{ %a = memref.alloc() : {M} }}",
        f"{LOOP} %a = memref.alloc() {{{ADDRESS_GROUP} = 0}} : {M} }}",
    ],
)
def test_an_allocation_that_must_stay_in_its_loop(body):
    assert_unchanged(function(body), HOIST)


def groups(text):
    module, _ = transformed(text, SHARE)
    found = {}
    for op in module.walk():
        if ADDRESS_GROUP in op.attributes:
            found.setdefault(op.attr(ADDRESS_GROUP), []).append(op.result.name)
    return sorted("".join(sorted(names)) for names in found.values())


def herd(body, name="h"):
    arguments = f"args(%in=%arg, %n=%one) : {M}, index"
    return f"air.herd @{name} tile (%x, %y) in (%nx=%one, %ny=%one) {arguments} {{\n{body}\n}}"


def design(body):
    return f"""air.channel @out [1]
        func.func @f(%arg: {M}) {{
          %one = arith.constant 1 : index
          {body}
          return
        }}"""


def allocs(names, type=M):
    return "".join(f"%{name} = memref.alloc() : {type}\n" for name in names)


def through(*names):
    return "".join(copy(a, b) + "\n" for a, b in zip(("in", *names), (*names, "in"), strict=True))


def test_members_of_a_group_are_never_allocated_together():
    body = f"""
        - %a = memref.alloc() : {M}
        - %b = memref.alloc() : {M}
        + %a = memref.alloc() {{{ADDRESS_GROUP} = 0}} : {M}
          {copy("in", "a")}
        + memref.dealloc %a : {M}
        + %b = memref.alloc() {{{ADDRESS_GROUP} = 0}} : {M}
          {copy("in", "b")}
        - memref.dealloc %a : {M}
          memref.dealloc %b : {M}"""
    assert_adds(design(herd(body)), SHARE)


def test_a_chain_needs_two_addresses():
    assert groups(design(herd(allocs("abcde") + through(*"abcde")))) == ["ace", "bd"]


def test_large_buffers_share_with_each_other_first():
    big = "memref<64xi32, 2>"
    body = (
        allocs("s")
        + allocs("bc", big)
        + f"""
        {copy("in", "s")}
        {copy("b", "b", big)}
        {copy("c", "c", big)}
        {copy("s", "in")}"""
    )
    assert groups(design(herd(body))) == ["bc"]


def test_a_buffer_that_carries_a_value_round_a_loop_shares_with_nothing_in_it():
    accumulate = f"linalg.add ins(%a, %in : {M}, {M}) outs(%a : {M})\n"
    assert groups(design(herd(f"{allocs('ab')} {LOOP} {accumulate} {through('b')} }}"))) == []
    assert groups(design(herd(f"{allocs('ab')} {LOOP} {through('a')} {through('b')} }}"))) == ["ab"]


def test_the_two_sides_of_a_branch_share():
    body = f"""{allocs("ab")} %c = arith.cmpi eq, %x, %n : index
        scf.if %c {{ {through("a")} }} else {{ {through("b")} }}"""
    assert groups(design(herd(body))) == ["ab"]


def test_a_yielded_buffer_lives_until_the_result_is_last_used():
    body = f"""%c = arith.cmpi eq, %x, %n : index
        %r = scf.if %c -> ({M}) {{ {allocs("a")} scf.yield %a : {M} }} else {{ scf.yield %in : {M} }}
        {allocs("bd")} {through("b")} {copy("r", "in")}
        {through("d")}"""
    assert groups(design(herd(body))) == ["ad"]


def test_groups_keep_to_one_herd():
    body = allocs("ab") + through("a") + through("b")
    assert groups(design(herd(body) + herd(body, "other"))) == ["ab", "ab"]


def test_a_buffer_that_is_put_keeps_its_address_from_then_on():
    body = f"""{allocs("abd")} {through("a")} {copy("in", "b")}
        air.channel.put @out[] (%b[] [] []) : ({M})
        {through("d")}"""
    assert groups(design(herd(body))) == ["ab"]
    assert groups(design(herd(f"{LOOP} {body} }}"))) == ["ad"]


def segment(extra=""):
    staged = "memref<4xi32, 1>"
    return design(
        f"""air.segment @s {{
          {allocs("ab", staged)} {copy("a", "a", staged)}
          {copy("b", "b", staged)}
          {extra}
        }}"""
    )


def test_a_segment_shares_l2():
    assert groups(segment()) == ["ab"]


def test_a_segment_with_channels_does_not_and_says_why():
    (note,) = assert_unchanged(segment("air.channel.get @out[] (%b[] [] []) : (memref<4xi32, 1>)"), SHARE)
    assert "could deadlock" in note.message
    assert note.related[0].location.line == 9
