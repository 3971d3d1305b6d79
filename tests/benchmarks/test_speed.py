import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "speed.py"


@pytest.mark.skipif(sys.platform == "win32", reason="it needs os.wait4")
def test_the_benchmark_prints_both_tables():
    lines = subprocess.check_output([sys.executable, BENCHMARK, "--quick"], text=True).splitlines()
    assert [line.count("|") for line in lines] == [5] * 3 + [0] + [7] * 5
    assert lines[2].startswith("| Start-up")
