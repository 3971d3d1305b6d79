"""`herdsim.dma` and `herdsim dma`. A stream of the round device moves 4 bytes a cycle, at 1 GHz."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

import herdsim
from herdsim.cli import cli
from herdsim.simulator.device.write import format_toml
from support.devices import round_device

ROUND = round_device()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "round.toml").write_text(format_toml(ROUND))
    return lambda line: CliRunner().invoke(cli, ["dma", "--device", "round.toml", *shlex.split(line)])


@pytest.mark.parametrize("route", [f"L{source}->L{target}" for source in "123" for target in "123"])
@pytest.mark.parametrize("side", ["source", "destination"])
def test_a_tile_goes_at_the_rate_of_the_stream(route, side):
    cost = herdsim.dma(
        (64, 64), offsets=(8, 8), sizes=(16, 32), route=route, side=side, channels=2, device=ROUND
    )
    assert (cost.verdict, cost.descriptors, cost.reason, cost.diagnostics) == ("legal", 1, "", ())
    assert (cost.cycles, cost.size_bytes, cost.gb_per_second, cost.share_of_peak) == (512, 4096, 8, 1)
    assert cost.to_dict()["chain"]["body"][0]["dims"] == [[16, 64], [32, 1]]


@pytest.mark.parametrize(("route", "side"), [("L3->L1", "source"), ("L2->L3", "destination")])
def test_a_stream_may_be_larger_than_the_memory_at_its_other_end(route, side):
    device = round_device(streams={"hop_cycles": 5})
    cost = herdsim.dma(1_000_003, route=route, side=side, device=device)
    assert cost.cycles == 1_000_003 + 5 * (3 if "L1" in route else 2)


def test_the_peak_is_that_of_the_narrowest_part():
    device = round_device(dram={"read_bytes_per_cycle": 8, "full_rate_run_bytes": 128})
    cost = herdsim.dma((64, 64), sizes=(64, 16), channels=4, device=device)
    assert (cost.cycles, cost.gb_per_second, cost.peak_gb_per_second, cost.share_of_peak) == (4096, 4, 8, 0.5)
    assert "50.0% of the peak of DRAM" in str(cost)


def test_padding_is_sent_and_a_broadcast_counts_once():
    device = round_device(streams={"hop_cycles": 1})
    cost = herdsim.dma((4, 6), route="L2:L1", pad_before=(1, 0), pad_after=(0, 2), broadcast=4, device=device)
    # The furthest core of the column is five switches from the memtile.
    assert (cost.size_bytes, cost.cycles) == (5 * 8 * 4, 40 + 5)


def test_the_three_verdicts():
    legal = herdsim.dma((8, 8), np.float32, strides=(1, 8), device=ROUND)
    split = herdsim.dma((8, 8), np.dtype("int16"), offsets=(-7, 0), strides=(-8, 1), device=ROUND)
    impossible = herdsim.dma((8, 8), "bfloat16", strides=(1, 8), device=ROUND)
    costs = [(cost.verdict, cost.descriptors, cost.cycles) for cost in (legal, split, impossible)]
    assert costs == [("legal", 1, 64), ("split", 8, 32), ("impossible", 0, None)]
    assert "a step of -4 words" in split.reason
    assert "2 bytes" in impossible.reason
    assert impossible.gb_per_second is impossible.share_of_peak is None
    assert "starts at byte 2" in herdsim.dma(64, "i16", offsets=[1], sizes=[8], device=ROUND).reason


def test_too_many_channels_share_and_warn():
    cost = herdsim.dma(256, channels=16, device=ROUND)
    assert (cost.cycles, [found.code for found in cost.diagnostics]) == (512, ["channel-limit"])


@pytest.mark.parametrize(
    "wrong",
    [{"shape": (2.5,)}, {"shape": "64x64"}, {"shape": ()}, {"side": "src"}, {"channels": None}, {"dtype": 4}],
)
def test_a_wrong_argument_is_an_input_error(wrong):
    with pytest.raises(herdsim.InputError, match=next(iter(wrong)).replace("dtype", "element type")):
        herdsim.dma(**{"shape": 64} | wrong)


def test_the_text(command):
    outcome = command("--shape 64x64 --type bf16 --sizes '[16, 32]' --offsets 0,32 --route l2:l1")
    assert outcome.stdout.splitlines()[:6] == [
        "L2->L1 on round",
        "  source       64x64xbf16, offsets [0, 32], sizes [16, 32], strides [64, 1]",
        "  verdict      legal, in one memtile descriptor",
        "  descriptors  +0 length 256, <16, 32> <16, 1> (in 4-byte words)",
        "  cycles       256 for 1,024 bytes",
        "  bandwidth    4 GB/s, 100.0% of the peak of one stream (4 GB/s)",
    ]


def test_the_json_is_the_library_s(command, tmp_path):
    expected = herdsim.dma((8, 8), strides=(1, 8), device=ROUND).to_dict()
    assert json.loads(command("--json --shape 8x8 --strides 1,8").stdout) == expected
    assert command("--shape 8x8 --type i8 --strides 1,8 --json out.json").exit_code == 1
    assert json.loads((tmp_path / "out.json").read_text())["verdict"] == "impossible"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("--shape 8y8", 2, "not a list of whole numbers"),
        ("--shape 8x0", 2, "shape has 0, and has to be at least 1"),
        ("--shape 8x8 --type f7", 2, "unknown element type 'f7'"),
        ("--shape 8x8 --route L3-", 2, "needs its quotes"),
        ("--shape 8x8 --sizes 2,4,8", 2, "give a stride for each size"),
        ("--shape 8x8 --strides 1", 2, "one entry for each of the sizes [8, 8]"),
        ("--shape 8x8 --offsets 0,0,0", 2, "offsets is [0, 0, 0]"),
        ("--shape 8 --pad-after -1", 2, "at least 0"),
        ("--shape 8 --pad-after 1 --side destination", 2, "source side"),
        ("--shape 8 --channels 0", 2, "channels is 0"),
        ("--shape 8 --plot order.gif", 2, ".png, .svg or .pdf"),
        ("--shape 8 --json round.toml", 2, "would overwrite"),
        ("--shape 8x8 --offsets 1,0", 1, "element 71 of source, which has 64"),
        ("--shape 8 --pad-after 1", 1, "only a memtile pads"),
        ("--shape 256x256 --route L1:L2", 1, "use a smaller shape"),
        ("--shape 8 --route L2:L1 --broadcast 17", 1, "each end in L1 takes a core"),
        ("--shape 8 --device xcvc1902", 1, "no memtiles"),
        ("--shape 8 --channels 99999", 3, "over the limit"),
        ("--shape 999999x999999", 3, "limit"),
    ],
)
def test_bad_input_names_its_cause(command, line, status, words, tmp_path):
    outcome = command(line)
    assert (outcome.exit_code, type(outcome.exception)) == (status, SystemExit)
    assert words in outcome.output
    assert [path.name for path in tmp_path.iterdir()] == ["round.toml"]


def test_the_plot_shows_when_each_element_is_first_visited(command, tmp_path):
    figure = herdsim.dma((3, 4), offsets=(0, 1, 0), sizes=(2, 2, 3), strides=(0, 1, 4), device=ROUND).plot()
    first_visits = figure.axes[0].images[0].get_array().filled(-1)
    assert first_visits.tolist() == [[-1, 0, 3, -1], [-1, 1, 4, -1], [-1, 2, 5, -1]]
    assert figure.axes[1].lines[0].get_ydata().tolist() == [1, 5, 9, 2, 6, 10] * 2
    assert command("--shape 1 --plot one.svg").exit_code == 0
    assert "<svg" in (tmp_path / "one.svg").read_text()


def test_a_pattern_gets_no_warning_about_the_program_that_costs_it():
    assert herdsim.dma((256, 1024), sizes=(4, 256, 64), strides=(64, 1024, 1), channels=4).diagnostics == ()
