import herdsim
from support.air_text import alloc, dma, get, i32, in_segment, l2, put

FLAT, STAGE = i32(64), l2(64)


def columns(program):
    return [buffer.homes[0].tile[0] for buffer in program.buffers if buffer.level == "L2"]


def test_an_allocation_may_name_its_column():
    body = f"%s = memref.alloc() {{air.memtile_col = 2 : i32}} : {STAGE}\n" + dma("%s", STAGE, "%a", FLAT)
    assert columns(herdsim.compile(in_segment(body, a=FLAT), device="npu1")) == [2]


def test_buffers_that_take_turns_on_four_streams_share_a_memtile_of_six_channels():
    body = alloc("ping", STAGE) + alloc("pong", STAGE)
    for name in ("ping", "pong"):
        for i in range(4):
            body += put(f"c[%c{i}]", "%a[0] [16] [1]", FLAT)
            body += get(f"c[%c{i}]", f"%{name}[{16 * i}] [16] [1]", STAGE)
    assert columns(herdsim.compile(in_segment(body, "air.channel @c [4]", a=FLAT), device="npu1")) == [0, 0]
