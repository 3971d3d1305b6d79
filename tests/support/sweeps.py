"""A small script to sweep, and a way to run `herdsim sweep` on it."""

import json
import time
from pathlib import Path

from click.testing import CliRunner

from herdsim.cli import cli

KERNEL = """
import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner


def copy(tile=256, n=1024, error=0, **options):
    source, target = air.tensor([n], air.i32), air.tensor([n], air.i32)
    launch = air.launch(name="copy")

    @launch.body
    def _():
        herd = air.herd([range(1)], name="core", shape=[1])

        @herd.body
        def _(x):
            buffer = air.alloc([tile], air.i32, scope=herd.private())
            for at in air.sequential(0, n, tile):
                air.ops.load(buffer, source[at : at + tile])
                air.ops.store(buffer, target[at : at + tile])

    data = np.arange(n, dtype=np.int32)
    return XRTRunner(**options).run_test(launch.build(), inputs=[data], expected_outputs=[data + error])
"""

SCRIPT = f"""{KERNEL}
import argparse, os, signal, sys, time

parser = argparse.ArgumentParser()
parser.add_argument("--tile", type=int, default=256)
parser.add_argument("--n", type=int, default=1024)
parser.add_argument("--shape", type=int, nargs=2)
parser.add_argument("--twice", action="store_true")
parser.add_argument("--do", default="")
args = parser.parse_args()
error = 0
"""


def write_script(folder, extra="", name="copy_tiles.py"):
    """`extra` runs before the kernel does. What `run_test` returns is dropped, as careless scripts do."""
    path = Path(folder) / name
    path.write_text(f"{SCRIPT}{extra}\nfor _ in range(1 + args.twice):\n    copy(args.tile, args.n, error)\n")
    return path


def invoke(*words):
    return CliRunner().invoke(cli, ["sweep", *map(str, words)], catch_exceptions=False)


def rows_of(*words):
    """The rows of a sweep by their points, as "A B"."""
    Path("rows.json").unlink(missing_ok=True)
    result = invoke("--json", "rows.json", *words)
    assert Path("rows.json").exists(), result.output
    return {" ".join(row["point"].values()): row for row in json.loads(Path("rows.json").read_text())["rows"]}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
