import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from herdsim.cli import cli
from herdsim.simulator.device.load import PRESETS, _fields, device_from_fields, load_device, with_fields
from herdsim.simulator.diagnostics import InputError

WIDE = '# Größe\nextends = "npu1"\ncolumns = 6\n\n[dram]\nread_bytes_per_cycle = 16\n'


def ports(count, rate):
    return {way: {"count": count, "bytes_per_second": rate} for way in ("inbound", "outbound")}


ARCH = {
    "clock": 500_000_000,
    "devicename": "mesh",
    "kernels": {"linalg.matmul": {"datatypes": {"i8": {"macs_per_core_per_cycle": 64, "efficiency": 0.5}}}},
    "custom_kernels": {"nn": {"datatypes": {"i8": {"latency": 100}, "i32": {"latency": 300}}}},
    "dus": {
        "tiles": {"count": [2, 4], "memory": {"bytes": 32768}, "ports": ports(2, 4e9)},
        "count": [3, 2],
        "memory": {"bytes": 262144},
        "ports": ports(6, 4e9),
    },
    "noc": ports(4, 8e9),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def refusal(name):
    with pytest.raises(InputError) as caught:
        load_device(name)
    return caught.value.diagnostic


def test_a_file_changes_only_the_fields_that_it_gives():
    changes = {
        "name": "wide",
        "description": "npu1 with changes",
        "columns": 6,
        "dram.read_bytes_per_cycle": 16,
    }
    assert load_device(saved("wide.toml", WIDE)) == with_fields(load_device("npu1"), changes)


def test_a_file_extends_one_beside_it():
    saved("my devices/größe 1.toml", WIDE)
    device = load_device(Path(saved("my devices/tall.toml", 'extends = "größe 1.toml"\ncore_rows = 5')))
    assert (device.name, device.columns, device.core_rows, device.dram.read_bytes_per_cycle) == (
        "tall",
        6,
        5,
        16,
    )


def test_another_architecture_brings_its_core():
    device = load_device(saved("a.toml", 'extends = "npu1"\narchitecture = "aie2p"\ncore.scalar.integer = 9'))
    unfitted = load_device(saved("b.toml", 'extends = "npu1"\narchitecture = "aie2p"'))
    assert device.core == with_fields(unfitted, {"core.scalar.integer": 9}).core
    assert device.core.macs == load_device("npu2").core.macs != load_device("npu1").core.macs


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace("\n", "\r\n"), "utf-16"),
        (lambda text: text.replace("\n", "\r"), "cp1252"),
        (lambda text: text.replace(" ", "\t").replace("\n", " \n\t"), "utf-8"),
    ],
)
def test_a_file_is_read_however_it_was_saved(change, encoding):
    assert load_device(saved("a/d.toml", change(WIDE), encoding)) == load_device(saved("b/d.toml", WIDE))
    assert refusal(saved("bad.toml", change(WIDE.replace("16", "-1")), encoding)).line == 6


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("colums = 2", 2, "no field colums|did you mean columns?"),
        ("[dram]\nread_bytes_per_cycl = 2", 3, "dram.read_bytes_per_cycl|did you mean read_bytes_per_cycle?"),
        ("[dram]\ncolumns = 2", 3, "columns belongs above the first table"),
        ("hop_cycles = 2", 2, "hop_cycles belongs under [streams]"),
        ("\n[drams]\nx = 2", 3, "no field drams|did you mean dram?"),
        ("columns = 0", 2, "columns is 0|greater than 0"),
        ("columns = 2.5", 2, "columns is 2.5"),
        ("columns = true", 2, "columns should be a number"),
        ("clock_hz = nan", 2, "clock_hz is nan"),
        ('clock_hz = "1 GHz"', 2, "clock_hz is '1 GHz'"),
        ("dram = 5", 2, "dram is 5|table"),
        ('architecture = "aie9"', 2, "architecture is 'aie9'|aie2p"),
        ('[shim]\nchannels = 1\n[memtile]\n"channels" = 0  # none', 5, "memtile.channels is 0"),
        ("\nstreams = { hop_cycles = -1 }", 3, "streams.hop_cycles is -1"),
        ("streams . hop_cycles = -1", 2, "streams.hop_cycles is -1"),
        ("[memtile]\nmax_padding = [\n  1,\n  -1]", 3, "memtile.max_padding.1 is -1"),
        ("\nshim_columns = [9]", 3, "shim_columns must all be below columns, which is 4"),
        ('[kernels."a.b"]\ncycles_per_unit = 1\ncycles_per_cal = 1', 4, "did you mean cycles_per_call?"),
        ("[core.scalar]\ninterger = 1", 3, "no field core.scalar.interger|'integer'"),
        ("[calibration]\nsorce = 'mine'", 3, "did you mean source?"),
        ("format = 2", 2, "format 2|upgrade"),
        ("columns\xa0= 4", 2, "not valid TOML|invisible character U+00A0"),
        ("columns 4", 2, "not valid TOML"),
        ("columns = 4\ncolumns = 5", 3, "not valid TOML"),
    ],
)
def test_a_mistake_names_its_field_and_line(text, line, words):
    saved("base.toml", f'extends = "npu1"\n{text}')
    for name in ("base.toml", saved("child.toml", 'extends = "base.toml"\n[shim]\nlocks = 8')):
        found = refusal(name)
        assert (found.file, found.line) == ("base.toml", line)
        assert all(part in str(found) for part in words.split("|")), found


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('extends = "npu3"', "unknown device 'npu3'"),
        ('extends = ""', "unknown device ''"),
        ('extends = "gone.toml"', "no file gone.toml"),
        ("extends = 2", "extends is 2"),
        ('extends = "d.toml"', "extends itself: d.toml -> d.toml"),
    ],
)
def test_a_mistake_in_extends(text, words):
    found = refusal(saved("d.toml", f"# mine\n{text}\n"))
    assert (found.file, found.line) == ("d.toml", 2)
    assert words in found.message


def test_devices_that_are_not_there():
    assert "npu1, npu2, xcvc1902, xcve2802" in refusal("NPU1").hint
    assert "cannot read" in refusal("gone.toml").message
    assert "empty" in refusal(saved("empty.toml", "\n")).message
    assert "extends" in refusal(saved("bare.toml", "columns = 2")).hint


def test_an_air_runner_architecture():
    device = load_device(saved("arch.json", json.dumps(ARCH, indent="\t").replace("\n", "\r\n"), "utf-8-sig"))
    assert (device.name, device.clock_hz, device.columns, device.core_rows) == ("mesh", 5e8, 6, 8)
    assert (device.core_tile.memory_bytes, device.memtile.memory_bytes, device.stack_bytes) == (
        32768,
        262144,
        0,
    )
    assert (device.core_tile.channels, device.memtile.channels, device.shim.channels) == (2, 6, 4)
    # 4 GB/s at 0.5 GHz on the slowest port, and four ports of 8 GB/s to DRAM.
    assert (device.streams.bytes_per_cycle, device.dram.read_bytes_per_cycle) == (8, 64)
    assert device.core.ops_per_cycle == {"linalg.matmul": {"i8": 64}}
    assert device.custom_kernels == {"nn": 300}
    assert device.control.dispatch_us == device.control.read_start_cycles == 0
    extended = load_device(saved("more.toml", 'extends = "arch.json"\ncore.call_cycles = 1'))
    assert extended.core == with_fields(device, {"core.call_cycles": 1}).core


@pytest.mark.parametrize(
    ("old", "new", "words", "on_line"),
    [
        ("262144", "-1", "dus.memory.bytes is -1", '"bytes": -1'),
        ("262144", "true", "dus.memory.bytes is True", '"bytes": true'),
        ("262144", "0.5", "whole numbers", '"bytes": 0.5'),
        ('"bytes": 32768', '"size": 32768', "lacks the field dus.tiles.memory.bytes", '"memory"'),
        (
            '"latency": 300',
            '"delay": 300',
            "custom_kernels cannot be read: an entry lacks 'latency'",
            "custom_",
        ),
        ('"efficiency": 0.5', '"efficiency": 0', "linalg.matmul on i8 needs", '"kernels"'),
        ('"mesh",', "mesh,", "not valid JSON", "mesh"),
    ],
)
def test_a_mistake_in_an_architecture_names_its_field_and_line(old, new, words, on_line):
    text = json.dumps(ARCH, indent=1).replace(old, new)
    found = refusal(saved("arch.json", text))
    assert words in found.message
    assert on_line in text.split("\n")[found.line - 1]


@pytest.mark.parametrize("name", [*PRESETS, "arch.json", "bare.json", "odd.toml"])
def test_a_printed_device_loads_again_as_the_same_device(name):
    saved("arch.json", json.dumps(ARCH))
    saved("bare.json", json.dumps(ARCH | {"kernels": {}}))
    saved(
        "odd.toml",
        'extends = "npu2"\nname = "größe \\"\\\\ \\u007f\\n🙂"\n[kernels."a.b c"]\ncycles_per_unit = 1e-7',
    )
    printed = CliRunner().invoke(cli, ["devices", name])
    Path("again.toml").write_bytes(printed.stdout_bytes)
    assert load_device("again.toml") == load_device(name)


def test_the_list_of_devices():
    rows = [line.split() for line in CliRunner().invoke(cli, ["devices"]).stdout.splitlines()[1:]]
    assert [row[0] for row in rows] == list(PRESETS)
    assert rows[2][1:8] == ["50", "x", "8", "32", "KiB", "none", "16"]


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_what_checking_it_would_give(name):
    checked = device_from_fields(_fields(name, []))
    assert repr(load_device(name)) == repr(checked)
