import pytest

from support.faults import changed, findings, herd, in_segment, line_of, only

L3, L2, L1 = "memref<64xi32>", "memref<64xi32, 1>", "memref<8xi32, 2>"
STAGE = f"%s = memref.alloc() : {L2}"
ROW = f"%row = memref.alloc() : {L1}  linalg.fill ins(%zero : i32) outs(%row : {L1})"


def load(waits="async"):
    return f"%filled = air.dma_memcpy_nd {waits} (%s[] [] [], %a[] [] []) : ({L2}, {L3})"


def store(waits):
    return (
        f"{'%sent = ' * bool(waits)}air.dma_memcpy_nd {waits} (%b[0] [16] [1], %s[4] [16] [2]) : ({L3}, {L2})"
    )


def test_a_missing_token_names_both_accesses_their_elements_and_the_token():
    text = in_segment(f"{STAGE}\n{load()}\n{store('async')}")
    race = only("race", text)
    write, read = line_of(text, "%filled ="), line_of(text, "%sent =")
    assert (race.severity, race.line, race.related[0].location.line) == ("warning", read, write)
    assert "they share 16 elements, [8:39:2]" in race.message
    assert (
        race.hint == f"add the token of the DMA at line {write} to the dependencies of the DMA at line {read}"
    )
    assert (
        findings(
            changed(text, "%sent = air.dma_memcpy_nd async", "%sent = air.dma_memcpy_nd async [%filled]")
        )
        == []
    )


def test_an_op_that_is_not_async_is_told_to_wait():
    assert "air.wait_all" in only("race", in_segment(f"{STAGE}\n{load()}\n{store('')}")).hint
    assert findings(in_segment(f"{STAGE}\n{load()}\nair.wait_all [%filled]\n{store('')}")) == []


def test_checks_can_be_switched_off():
    assert findings(in_segment(f"{STAGE}\n{load()}\n{store('async')}"), checks=False) == []


def test_the_token_to_add_is_that_of_the_herd_around_the_access():
    def program(waits):
        body = f"{ROW}\nair.dma_memcpy_nd (%s[8] [8] [1], %row[] [] []) : ({L2}, {L1})"
        writer = herd(body, prefix="%done =", waits="async [%filled]", s=L2)
        return in_segment(f"{STAGE}\n{load()}\n{writer}\n{store(waits)}")

    text = program("async [%filled]")
    assert f"the token of the herd at line {line_of(text, 'air.herd')}" in only("race", text).hint
    assert findings(program("async [%done]")) == []


def test_a_token_that_has_to_go_round_a_loop():
    def program(waits):
        return in_segment(f"""{STAGE}  %start = air.wait_all async
            scf.for %i = %c0 to %c4 step %c1 iter_args(%last = %start) -> (!air.async.token) {{
              {load(waits)}
              {store("async [%filled]")}
              scf.yield %sent : !air.async.token
            }}""")

    race = only("race", program("async"))
    assert "round the loop" in race.hint
    assert "trip 1" in race.message and "trip 0" in race.related[0].message
    assert findings(program("async [%last]")) == []


def writers(region, shape=(4, 1)):
    return in_segment(
        herd(f"{ROW}\nair.dma_memcpy_nd (%b{region}, %row[] [] []) : ({L3}, {L1})", shape, b=L3)
    )


@pytest.mark.parametrize(
    "region", ["[0, %x] [8, 1] [4, 1]", "[%x, 0] [1, 8] [8, 1]", "[0, %x, 0] [4, 1, 2] [8, 2, 1]"]
)
def test_interleaved_writers_are_no_race(region):
    assert findings(writers(region)) == []


def test_writers_that_share_one_element_are_a_race():
    race = only("race", writers("[%x, 0] [1, 8] [7, 1]"))
    assert race.message.startswith("nothing orders this write of out and another core's write")
    assert "they share 1 element, [7]" in race.message


def test_thirty_two_cores_that_race_alike_are_one_warning():
    found = findings(writers("[0] [8] [1]", (8, 4)), device="npu2")
    assert [d.code for d in found if d.code != "channel-limit"] == ["race"]


EXCHANGE = f"""{ROW}
    %other = affine.apply affine_map<()[s0] -> (1 - s0)>()[%x]
    air.dma_memcpy_nd (%s[%x, 0] [1, 8] [8, 1], %row[] [] []) : ({L2}, {L1})
    BETWEEN
    air.dma_memcpy_nd (%row[] [] [], %s[%other, 0] [1, 8] [8, 1]) : ({L1}, {L2})
    air.dma_memcpy_nd (%b[%x, 0] [1, 8] [8, 1], %row[] [] []) : ({L3}, {L1})"""
HANDSHAKE = f"""air.channel.put @go[%other] (%row[] [] []) : ({L1})
    %flag = memref.alloc() : {L1}  air.channel.get @go[%x] (%flag[] [] []) : ({L1})"""


def exchange(between):
    body = EXCHANGE.replace("BETWEEN", between)
    return in_segment(STAGE + herd(body, (2, 1), s=L2, b=L3), "air.channel @go [2]")


def codes(text, **options):
    return [d.code for d in findings(text, **options) if d.code != "channel-limit"]


def test_cores_that_talk_through_l2_need_a_barrier_or_a_channel():
    races = [d for d in findings(exchange("")) if d.code == "race"]
    assert len(races) == 1 and "gpu.barrier" in races[0].hint
    assert codes(exchange("gpu.barrier")) == []
    assert codes(exchange(HANDSHAKE)) == []


def test_a_race_with_an_access_that_the_other_core_has_since_repeated():
    """Core 1 reads before core 0's second write, as the channel says, and races with its first."""
    write = f"air.dma_memcpy_nd (%s[0] [8] [1], %row[] [] []) : ({L2}, {L1})"
    body = f"""{ROW}  %first = arith.cmpi eq, %x, %c0 : index
        scf.if %first {{
          scf.for %i = %c0 to %c2 step %c1 {{
            {write}
            air.channel.get @go[] (%row[] [] []) : ({L1})
          }}
        }} else {{
          air.dma_memcpy_nd (%row[] [] [], %s[0] [8] [1]) : ({L1}, {L2})
          air.channel.put @go[] (%row[] [] []) : ({L1})
          air.channel.put @go[] (%row[] [] []) : ({L1})
        }}"""
    assert codes(in_segment(STAGE + herd(body, (2, 1), s=L2), "air.channel @go [1]")) == ["race"]


def test_a_channel_orders_two_async_herds():
    def program(signal, wait):
        writer = f"{ROW}\nair.dma_memcpy_nd (%s[0] [8] [1], %row[] [] []) : ({L2}, {L1})\n{signal}"
        reader = f"""{ROW}  %flag = memref.alloc() : {L1}  {wait}
            air.dma_memcpy_nd (%row[] [] [], %s[0] [8] [1]) : ({L1}, {L2})"""
        herds = [
            herd(body, name=name, prefix=f"%{name} =", waits="async", s=L2)
            for name, body in (("writer", writer), ("reader", reader))
        ]
        return in_segment(STAGE + "\n".join(herds), "air.channel @go [1]")

    put, get = (
        f"air.channel.put @go[] (%row[] [] []) : ({L1})",
        f"air.channel.get @go[] (%flag[] [] []) : ({L1})",
    )
    assert codes(program(put, get)) == []
    assert codes(program("", "")) == ["race"]


def test_order_is_not_forgotten_when_a_launch_point_ends():
    """The segment is still at work when its point's L3 transfer is done."""
    text = f"""air.channel @c [1]
    func.func @main(%in: {L3}) {{
      %n = arith.constant 3 : index
      air.launch (%i) in (%size=%n) args(%la=%in) : {L3} {{
        air.segment @seg args(%a=%la) : {L3} {{
          {STAGE}  %t = memref.alloc() : {L2}  %u = memref.alloc() : {L2}
          {load()}
          %joined = air.wait_all async [%filled, %filled]
          %one = air.dma_memcpy_nd async [%joined] (%t[] [] [], %s[] [] []) : ({L2}, {L2})
          %two = air.dma_memcpy_nd async [%one] (%u[] [] [], %s[] [] []) : ({L2}, {L2})
        }}
      }}
      return
    }}"""
    assert findings(text) == []


def test_the_access_is_shown_at_its_own_op_in_a_run_of_code():
    body = f"""%p = memref.alloc() : {L1}  %q = memref.alloc() : {L1}
        %got = air.dma_memcpy_nd async (%p[] [] [], %a[0] [8] [1]) : ({L1}, {L3})
        linalg.fill ins(%zero : i32) outs(%q : {L1})
        linalg.add ins(%p, %q : {L1}, {L1}) outs(%q : {L1})"""
    text = in_segment(herd(body, a=L3))
    assert only("race", text).line == line_of(text, "linalg.add")


def test_a_kernel_that_only_reads_does_not_race_with_a_put():
    import herdsim
    from herdsim.simulator.kernels import registry_scope

    def program(sent):
        body = f"""{ROW}  %copy = memref.alloc() : {L1}  linalg.fill ins(%zero : i32) outs(%copy : {L1})
            %sent = air.dma_memcpy_nd async (%b[0] [8] [1], %{sent}[] [] []) : ({L3}, {L1})
            func.call @duplicate(%row, %copy) : ({L1}, {L1}) -> ()"""
        return in_segment(herd(body, b=L3), f"func.func private @duplicate({L1}, {L1})")

    with registry_scope():

        @herdsim.kernel("duplicate", writes=[1], cycles=8)
        def duplicate(source, target):
            target[:] = source

        assert codes(program("row")) == []
        assert codes(program("copy")) == ["race"]


def test_l1_that_two_herds_share_is_ordered_by_its_locks():
    reader = f"air.dma_memcpy_nd (%b[0] [8] [1], %both[] [] []) : ({L3}, {L1})"
    herds = herd(f"linalg.fill ins(%zero : i32) outs(%both : {L1})", name="writer", both=L1)
    herds += herd(reader, name="reader", both=L1, b=L3)
    assert findings(in_segment(f"%both = memref.alloc() : {L1}\n{herds}")) == []


@pytest.mark.parametrize("timing_only", [False, True])
@pytest.mark.parametrize(
    "op",
    [
        f"linalg.add ins(%row, %row : {L1}, {L1}) outs(%other : {L1})",
        f"linalg.fill ins(%zero : i32) outs(%row : {L1})",
    ],
)
def test_code_in_a_branch_that_its_core_does_not_take_is_no_race(op, timing_only):
    def program(predicate):
        body = f"""{ROW}  %other = memref.alloc() : {L1}
            %first = arith.cmpi eq, %x, %c0 : index  %chosen = arith.cmpi {predicate}, %x, %c0 : index
            scf.if %first {{ %got = air.dma_memcpy_nd async (%row[] [] [], %a[0] [8] [1]) : ({L1}, {L3}) }}
            scf.if %chosen {{ {op} }}"""
        return in_segment(herd(body, (2, 1), a=L3))

    assert codes(program("ne"), timing_only=timing_only) == []
    assert codes(program("eq"), timing_only=timing_only) == ["race"]


def test_a_race_before_a_deadlock_is_reported_with_it():
    starved = f"air.channel.get @c[] (%b[32] [8] [1]) : ({L3})"
    text = in_segment(f"{STAGE}\n{load()}\n{store('async')}\n{starved}", "air.channel @c [1]")
    assert codes(text) == ["deadlock", "race"]
