import itertools
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import herdsim
from herdsim.simulator.report.account.tables import percent
from herdsim.simulator.report.plot import panels
from herdsim.simulator.report.plot.memory import BUFFER_COLOURS
from herdsim.simulator.report.plot.sampling import coverage, extremes
from support import air_text as air
from support.devices import round_device
from support.report_runs import chain, doubling, hostile_run, launches, run_text


def texts(figure):
    return [text for holder in (figure, *figure.axes) for text in holder.texts if text.get_text()]


def words(figure):
    return [text.get_text() for text in texts(figure)]


def render(figure):
    """The picture, after a check that all its text is inside it and clear of other text."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in texts(figure)]
    assert [name for name, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)] == []
    return np.asarray(canvas.buffer_rgba())[..., :3]


def area_of(picture, colour):
    return (np.abs(picture - np.multiply(to_rgb(colour), 255)).max(axis=2) < 2).sum()


def test_many_short_steps_do_not_make_a_row_look_busier_than_it_is():
    figure = Figure(figsize=(6, 1))
    axes = figure.add_axes((0, 0, 1, 1))
    starts = np.arange(0, 1_000_000, 6_000)
    window = panels.Window(0, 1_000_000, 6)
    panels.draw_row(axes, window, [panels.Layer(starts, starts + 120, "#35597f")], 0, 1, stacked=True)
    axes.set(xlim=window[:2], ylim=(0, 1))
    picture = render(figure)
    assert area_of(picture, "#35597f") / picture[..., 0].size == pytest.approx(0.02, abs=0.01)


@pytest.mark.parametrize(("name", "magic"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")])
def test_each_format_is_written_and_is_the_same_every_time(tmp_path, name, magic):
    result = run_text(doubling())
    result.plot(tmp_path / name)
    first = (tmp_path / name).read_bytes()
    result.plot(tmp_path / name)
    assert first.startswith(magic)
    assert (tmp_path / name).read_bytes() == first
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_band_covers_the_cycles_in_which_its_buffer_is_live():
    # 256 bytes take 64 cycles to come in, and 64 to go out.
    figure = run_text(chain([64]), without=["overlap"]).plot()
    (axes,) = (axes for axes in figure.axes if "step0" in [text.get_text() for text in axes.texts])
    box = axes.collections[0].get_paths()[0].get_extents()
    assert box.width == pytest.approx(128, abs=0.5)


def test_buffers_of_a_thousandth_of_capacity_are_named_and_seen():
    figure = run_text(chain([8192, 4])).plot()
    expected = {
        "staged",
        "step0",
        "step1",
        "16 B",
        "capacity 512 KiB",
        "reserved 512 B (0.0977%)",
        "capacity 64 KiB",
    }
    assert expected <= set(words(figure))
    picture = render(figure)
    assert all(area_of(picture, colour) > 50 for colour in BUFFER_COLOURS[:3])


@pytest.mark.parametrize("reuse", [False, True])
def test_names_of_many_buffers_do_not_collide(reuse):
    figure = run_text(chain(range(8, 200, 8)), reuse_buffers=reuse).plot()
    render(figure)
    assert "step23" in words(figure)
    assert any("8 small buffers are not named" in text for text in words(figure))


def test_32_cores_with_thousands_of_lifetimes_get_a_close_up():
    figure = run_text(doubling(64, (8, 4), points=20), timing_only=True, device="npu2").plot()
    render(figure)
    assert "one of 32 tiles with such buffers" in words(figure)
    whole, close = (np.ptp(axes.get_xlim()) for axes in figure.axes[-2:])
    assert close < whole / 20


def test_a_close_up_does_not_fall_on_the_pause_between_two_launch_points():
    device = round_device(control={"wait_cycles": 100_000})
    figure = run_text(doubling(56, points=5), timing_only=True, device=device).plot()
    assert np.ptp(figure.axes[-1].get_xlim()) < 10_000


def test_results_side_by_side_share_their_scale():
    slow, fast = run_text(doubling(), without=["double-buffer"]), run_text(doubling())
    figure = herdsim.plot([slow, fast], labels=["single", "double"])
    render(figure)
    assert {axes.get_xlim() for axes in figure.axes} == {(0, slow.cycles)}
    assert [text.get_text().split(" cycles")[0] for text in figure.texts[::2]] == [
        f"single: {slow.cycles:,}",
        f"double: {fast.cycles:,}",
    ]


def test_results_side_by_side_share_their_scale_of_bytes():
    figure = herdsim.plot([run_text(chain([size])) for size in (2048, 8192)])
    panels = [axes for axes in figure.axes if "step0" in [text.get_text() for text in axes.texts]]
    small, large = (axes.collections[0].get_paths()[0].get_extents().height for axes in panels)
    assert large / small == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(("count", "rounds"), [(7, 1), (3, 3), (15, 1)])
def test_launches_are_named_and_their_buffers_are_labelled_in_the_margin(count, rounds):
    result = run_text(launches(count, rounds=rounds))
    figure = result.plot()
    render(figure)
    (lanes,) = (axes for axes in figure.axes if "L1" in [text.get_text() for text in axes.texts])
    named = [text for text in lanes.texts if text.get_text().startswith("stage")]
    assert len({text.get_color() for text in named}) == len(named) == min(count, 12)
    for name in named:
        stage = name.get_text().split()[0]
        (label,) = (text for text in lanes.texts if text.get_text() == f"in{stage[5:]}")
        assert label.get_color() == name.get_color()
        assert label.get_window_extent().x1 < lanes.bbox.x0
        below = [other for other in named if other.xy[1] < name.xy[1]]
        assert all(other.xy[1] < label.xy[1] < name.xy[1] for other in below)


def test_bands_of_one_panel_are_to_scale_though_their_names_need_more_room():
    figure = run_text(chain([8192, 1024, 512])).plot()
    (axes,) = (axes for axes in figure.axes if "step0" in [text.get_text() for text in axes.texts])
    large, small, smaller = (one.get_paths()[0].get_extents().height + 0.01 for one in axes.collections[:3])
    assert [large / small, small / smaller] == pytest.approx([8, 2], rel=0.01)


def test_channels_are_named_by_what_they_carry():
    assert {"shim (0, 0) MM2S 0: a", "core (0, 2) MM2S 0: twice"} <= set(words(run_text(doubling()).plot()))


def test_a_group_of_cores_has_their_mean_and_dram_its_own_share():
    result = run_text(doubling(2, (8, 4)), timing_only=True, device="npu2")
    said = words(result.plot())
    busy = [track.busy_cycles for track in result.activity if track.kind == "core"][:4]
    assert said[said.index("(0, 2) to (0, 5)") + 1] == f"mean {np.mean(busy) / result.cycles:.0%} busy"
    assert any(f"reads {percent(result._trace.dram_cycles['read'] / result.cycles)}" in text for text in said)
    assert re.fullmatch(r"<?[\d.]+ of \d+ busy", said[said.index("shims sending: a") + 1])


def test_buffers_of_one_name_and_line_are_numbered():
    result = run_text(chain([64, 16]))
    first, second = (buffer for buffer in result.program.buffers if buffer.level == "L1")
    second.name, second.location = first.name, first.location
    assert {"step0 #1", "step0 #2"} <= set(words(result.plot()))


def test_a_buffer_is_not_live_before_its_first_access():
    tile, whole = air.l1(64), air.i32(64)
    body = air.alloc("early", tile) + air.alloc("late", tile) + air.dma("%early", tile, "%a", whole)
    body += air.add("early", "early", "early", tile) + air.dma("%a", whole, "%early", tile)
    result = run_text(air.in_herd(body + air.add("late", "early", "early", tile), a=whole))
    timeline = result._timeline
    (core,) = (track for track in timeline.tracks if track.tile and not track.port)
    (late,) = (band for band in timeline.bands()[core.tile] if band.buffer.name == "late")
    assert late.start.tolist() == [timeline.spans(core).start[-1]]


@pytest.mark.filterwarnings("error")
def test_names_stay_text_whatever_the_users_style(tmp_path):
    with matplotlib.rc_context({"text.usetex": True, "figure.autolayout": True}):
        figure = hostile_run().plot(tmp_path / "a.svg")
        assert matplotlib.rcParams["text.usetex"]
    elements = list(ElementTree.parse(tmp_path / "a.svg").iter())
    assert any((element.text or "").startswith("source$a_{ </") for element in elements)
    assert not any(re.search("script|img", element.tag) for element in elements)
    render(figure)


def test_the_heading_states_the_expected_error():
    result = run_text(doubling())
    assert any(f"Expected error: {result.expected_error}" in text for text in words(result.plot()))


def test_a_run_with_nothing_on_the_device_has_a_plot_that_says_so():
    figure = run_text("func.func @main() { return }").plot()
    assert "Nothing ran on the device." in words(figure)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_bad_calls_are_refused(tmp_path):
    result = run_text(doubling())
    for arguments, options, message in [
        ((result, tmp_path / "a.jpg"), {}, r"\.png, \.svg or \.pdf"),
        ((result, tmp_path / "no" / "a.png"), {}, "cannot write"),
        (([],), {}, "list of 1 to 8"),
        ((["a.json"],), {}, "takes a Result"),
        (([result, result],), {"labels": ["one"]}, "1 labels for 2"),
    ]:
        with pytest.raises(herdsim.InputError, match=message):
            herdsim.plot(*arguments, **options)
    assert not list(tmp_path.iterdir())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 10)), max_size=12))
def test_columns_agree_with_counting_each_cycle(intervals):
    start, length = np.array(sorted(intervals), int).reshape(-1, 2).T
    depth = np.array([((start <= cycle) & (cycle < start + length)).sum() for cycle in range(60)])
    edges, columns = np.arange(10, 61, 5), depth[10:].reshape(-1, 5)
    np.testing.assert_allclose(coverage(start, start + length, edges), (columns > 0).mean(axis=1), atol=1e-9)
    moments = np.flatnonzero(np.diff(depth, prepend=0))
    np.testing.assert_array_equal(extremes(moments, depth[moments], edges), [columns.min(1), columns.max(1)])
