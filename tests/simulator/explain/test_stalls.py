"""Deadlocks and stranded data. Each fix that a message suggests is applied, and has to work."""

import pickle
import re

import pytest

import herdsim
from support.faults import DEVICE, changed, findings, herd, in_segment, line_of, only

L3, L1 = "memref<64xi32>", "memref<16xi32, 2>"
BUFFERS = (
    f"%p = memref.alloc() : {L1}  %q = memref.alloc() : {L1}  linalg.fill ins(%zero : i32) outs(%p : {L1})"
)
STORE = f"air.dma_memcpy_nd (%b[0] [16] [1], %q[] [] []) : ({L3}, {L1})"


def ring(first, second, cores=4):
    ops = {
        "get": f"air.channel.get @ring[%x] (%q[] [] []) : ({L1})",
        "put": f"air.channel.put @ring[%next] (%p[] [] []) : ({L1})",
    }
    body = f"""{BUFFERS}  %next = affine.apply affine_map<()[s0] -> ((s0 + 1) mod {cores})>()[%x]
        {ops[first]}
        {ops[second]}
        air.dma_memcpy_nd (%b[%x, 0] [1, 16] [16, 1], %q[] [] []) : ({L3}, {L1})"""
    return in_segment(herd(body, (cores, 1), b=L3), f"air.channel @ring [{cores}]")


def test_a_cycle_comes_first_and_says_which_op_to_move():
    text = ring("get", "put")
    found, get, put = only("deadlock", text), line_of(text, "channel.get"), line_of(text, "channel.put")
    assert found.message.split("\n")[:3] == [
        "4 transfers wait for each other in a cycle: the get from @ring waits for 16 elements",
        "at core (0, 2); 4 cores are stuck alike",
        "elements on @ring[0]: 0 sent, 0 taken",
    ]
    assert [found.line, *(other.location.line for other in found.related)] == [get, put]
    assert found.hint.startswith(
        f"move the put on @ring at line {put} ahead of the get from @ring at line {get}"
    )
    assert findings(ring("put", "get")) == []


def test_a_deadlock_is_a_typed_exception_with_the_run_so_far():
    with pytest.raises(herdsim.DeadlockError) as caught:
        herdsim.run(herdsim.compile(ring("get", "put"), device=DEVICE), checks=False)
    assert isinstance(caught.value, herdsim.ProgramError) and caught.value.exit_status == 1
    assert f"by cycle {caught.value.result.cycles:,}" in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value.diagnostic)) == caught.value.diagnostic


def feed(sent, trips=4, put_index=0):
    body = f"""%q = memref.alloc() : {L1}
        scf.for %i = %c0 to %c{trips} step %c1 {{
          air.channel.get @feed[%c0] (%q[] [] []) : ({L1})
          air.dma_memcpy_nd (%b[%i, 0] [1, 16] [16, 1], %q[] [] []) : ({L3}, {L1})
        }}"""
    put = f"air.channel.put @feed[%c{put_index}] (%a[0] [{sent}] [1]) : ({L3})\n" * bool(sent)
    return in_segment(put + herd(body, b=L3), "air.channel @feed [2]")


def test_a_starved_get_gives_its_trip_the_counts_and_the_output():
    text = feed(48)
    found = only("deadlock", text)
    headline, where, counts, output = found.message.split("\n")
    assert headline == "the get from @feed waits for 16 elements, and no put is left to serve it"
    assert where == f"at core (0, 2), trip 3 of the loop at line {line_of(text, 'scf.for')}"
    assert counts == "elements on @feed[0]: 48 sent, 48 taken"
    assert output.endswith("192 bytes of output were written, and transfers are waiting to write 64 bytes")
    assert found.related[0].location.line == line_of(text, "channel.put")
    assert findings(feed(64)) == []


def test_data_on_another_index_is_pointed_out():
    found = only("deadlock", feed(64, put_index=1))
    assert "meanwhile 64 elements on @feed[1] are never taken" in found.message
    assert "indices" in found.hint


def test_a_channel_without_a_put():
    assert "the channel has no put" in only("deadlock", feed(0)).hint


def test_thirty_two_cores_that_are_stuck_alike_are_one_message():
    body = f"""%q = memref.alloc() : {L1}
        scf.for %i = %c0 to %c2 step %c1 {{ air.channel.get @all[%x, %y] (%q[] [] []) : ({L1}) }}
        %corner = arith.addi %x, %y : index  %last = arith.cmpi eq, %corner, %c0 : index
        scf.if %last {{ {STORE} }}"""
    put = f"air.channel.put @all[] (%a[0] [16] [1]) : ({L3})\n"
    text = in_segment(put + herd(body, (8, 4), b=L3), "air.channel @all [1, 1] {broadcast_shape = [8, 4]}")
    found = only("deadlock", text, device="npu2")
    assert "32 cores are stuck alike" in found.message
    assert len(str(found).split("\n")) < 10


def test_a_later_launch_point_is_named():
    text = f"""air.channel @c [1]
    func.func @main(%in: {L3}, %out: {L3}) {{
      %n = arith.constant 2 : index
      air.launch (%i, %j) in (%ni=%n, %nj=%n) args(%a=%in, %b=%out) : {L3}, {L3} {{
        %c0 = arith.constant 0 : index  %first = arith.cmpi eq, %i, %c0 : index
        scf.if %first {{ air.channel.put @c[] (%a[0] [16] [1]) : ({L3}) }}
        air.channel.get @c[] (%b[%i, %j, 0] [1, 1, 16] [32, 16, 1]) : ({L3})
      }}
      return
    }}"""
    assert "launch point (1, 0)" in only("deadlock", text).message


def crossed(depth, cores=1, chunks=8):
    """The sender sends all of one channel first, and the receiver begins with the other."""
    big = "memref<256xi32, 2>"
    loop = f"%n = arith.constant {chunks} : index  scf.for %i = %c0 to %n step %c1"
    sender = f"""%p = memref.alloc() : {big}  linalg.fill ins(%zero : i32) outs(%p : {big})
        {loop} {{ air.channel.put @bulk[%x, %y] (%p[] [] []) : ({big}) }}
        linalg.fill ins(%zero : i32) outs(%p : {big})
        air.channel.put @last[%x, %y] (%p[] [] []) : ({big})"""
    receiver = f"""%q = memref.alloc() : {big}
        air.channel.get @last[%x, %y] (%q[] [] []) : ({big})
        {loop} {{ air.channel.get @bulk[%x, %y] (%q[] [] []) : ({big}) }}
        air.dma_memcpy_nd (%b[%x, %y, 0] [1, 1, 4] [16, 4, 1], %q[0] [4] [1]) : ({L3}, {big})"""
    shape = (cores, cores)
    herds = herd(sender, shape, "sender") + herd(receiver, shape, "receiver", b=L3)
    size = f"[{cores}, {cores}]"
    return in_segment(
        herds, f"air.channel @bulk {size} {{buffer_resources = {depth}}} air.channel @last {size}"
    )


@pytest.mark.parametrize(("cores", "chunks"), [(1, 1), (1, 8), (4, 20)])
def test_the_depth_that_is_suggested_is_the_least_that_clears_it(cores, chunks):
    hint = only("deadlock", crossed(1, cores, chunks), device="npu2").hint
    advice = re.match(r"a deeper buffer clears it: buffer_resources = (\d+) on @bulk \(([\d,]+) bytes", hint)
    depth = int(advice[1])
    assert int(advice[2].replace(",", "")) == depth * 1024
    assert findings(crossed(depth, cores, chunks), device="npu2") == []
    only("deadlock", crossed(depth - 1, cores, chunks), device="npu2")


def test_no_depth_is_suggested_where_none_would_do():
    text = changed(
        crossed(1),
        "air.channel.put @last[%x, %y] (%p[] [] [])",
        "air.channel.put @last[%x, %y] (%p[0] [8] [1])",
    )
    assert "deeper" not in only("deadlock", text).hint


def test_a_get_into_the_buffer_that_is_being_sent_is_told_to_use_another():
    def program(target):
        big = "memref<1024xi32, 1>"
        return in_segment(
            f"""%s = memref.alloc() : {big}  %t = memref.alloc() : {big}
            air.dma_memcpy_nd (%s[0] [64] [1], %a[] [] []) : ({big}, {L3})
            air.channel.put @back[] (%s[] [] []) : ({big})
            air.channel.get @back[] (%{target}[] [] []) : ({big})
            air.dma_memcpy_nd (%b[] [] [], %{target}[0] [64] [1]) : ({L3}, {big})""",
            "air.channel @back [1]",
        )

    assert "use another buffer" in only("deadlock", program("s")).hint
    assert findings(program("t")) == []


def test_a_barrier_that_one_core_skips():
    body = f"""%q = memref.alloc() : {L1}  linalg.fill ins(%zero : i32) outs(%q : {L1})
        %first = arith.cmpi eq, %x, %c0 : index
        scf.if %first {{
          gpu.barrier
          {STORE}
        }}"""
    text = in_segment(herd(body, (4, 1), b=L3))
    found = only("deadlock", text)
    assert found.line == line_of(text, "gpu.barrier")
    assert found.message.startswith("the barrier waits for 3 cores that will never reach it")


def test_a_get_before_a_barrier_whose_put_comes_after_it():
    text = changed(ring("get", "put", cores=2), "air.channel.put", "gpu.barrier\nair.channel.put")
    found = only("deadlock", text)
    assert (found.line, found.related[0].location.line) == (
        line_of(text, "channel.get"),
        line_of(text, "channel.put"),
    )


def test_stranded_data_names_the_channel_the_count_and_the_put():
    text = feed(64, trips=3)
    found = only("stranded-data", text)
    assert (found.severity, found.line) == ("warning", line_of(text, "channel.put"))
    assert found.message.split("\n")[:2] == [
        "no get takes 16 elements on @feed[0] from this put",
        "the puts add up to 64 elements, and the gets to 48",
    ]


def test_gets_that_are_left_over_after_the_output():
    text = changed(
        feed(64),
        "    }\n  }\n  return",
        f"air.channel.get @feed[%c0] (%q[] [] []) : ({L1}) // more\n}} }} return",
    )
    found = only("stranded-data", text)
    assert found.line == line_of(text, "// more")
    assert found.message.startswith("no put sends 16 elements on @feed[0] for this get")


@pytest.mark.parametrize(("sent", "trips", "op"), [(48, 4, "channel.get"), (64, 3, "channel.put")])
def test_compiling_alone_finds_a_channel_that_cannot_balance(sent, trips, op):
    text = feed(sent, trips)
    (found,) = herdsim.compile(text, device=DEVICE).diagnostics
    assert (found.code, found.line) == ("stranded-data", line_of(text, op))
    assert (
        found.message
        == f"@feed[0] cannot balance: its puts send {sent} elements, and its gets take {16 * trips}"
    )


def test_compiling_says_nothing_where_the_counts_balance_or_are_not_known():
    assert herdsim.compile(feed(64), device=DEVICE).diagnostics == ()
    guarded = changed(
        feed(48),
        f"air.channel.get @feed[%c0] (%q[] [] []) : ({L1})",
        f"%on = arith.cmpi ult, %i, %c3 : index  scf.if %on {{ air.channel.get @feed[%c0] (%q[] [] []) : ({L1}) }}",
    )
    assert herdsim.compile(guarded, device=DEVICE).diagnostics == ()
    assert findings(guarded) == []


def test_a_core_that_loops_for_ever_gets_one_warning_without_made_up_totals():
    body = f"""%q = memref.alloc() : {L1}  %many = arith.constant 4294967295 : index
        scf.for %i = %c0 to %many step %c1 {{
          air.channel.get @in[] (%q[] [] []) : ({L1})
          air.channel.put @out[] (%q[] [] []) : ({L1})
        }}"""
    put, get = f"air.channel.put @in[] (%a[] [] []) : ({L3})", f"air.channel.get @out[] (%b[] [] []) : ({L3})"
    found = only(
        "stranded-data", in_segment(f"{put}\n{herd(body)}\n{get}", "air.channel @in [1] air.channel @out [1]")
    )
    assert found.message.startswith(
        "no put sends the next 16 elements on @in for this get\n64 elements were taken"
    )


def test_a_reader_of_shared_l1_that_makes_more_trips_than_its_writer():
    def program(reads):
        load = f"air.dma_memcpy_nd (%q[] [] [], %a[0] [16] [1]) : ({L1}, {L3})"
        writer = herd(f"scf.for %i = %c0 to %c2 step %c1 {{ {load} }}", name="writer", q=L1, a=L3)
        reader = herd(f"scf.for %i = %c0 to %c{reads} step %c1 {{ {STORE} }}", name="reader", q=L1, b=L3)
        return in_segment(f"%q = memref.alloc() : {L1}\n{writer}\n{reader}")

    found = only("deadlock", program(4))
    assert found.message.startswith("the access to q waits for 1 core") and "as many trips" in found.hint
    assert findings(program(2)) == []
