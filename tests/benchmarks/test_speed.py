import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "speed.py"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs os.wait4")
def test_the_benchmark_prints_both_tables():
    lines = subprocess.check_output([sys.executable, BENCHMARK, "--quick"], text=True).splitlines()
    assert [line.count("|") for line in lines] == [5] * 3 + [0] + [7] * 7
    assert lines[2].startswith("| Start-up")


@pytest.mark.parametrize("front_end", ["air", "iron"])
def test_the_additions_that_it_times_are_right(front_end):
    script = BENCHMARK.with_name("additions.py")
    words = ["run", script, "--", front_end, "--elements=8192", "--calls=3"]
    assert subprocess.run([sys.executable, "-m", "herdsim", *words], capture_output=True).returncode == 0
