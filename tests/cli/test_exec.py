"""`herdsim exec`, in real processes."""

import json
import shutil
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import numpy as np
from air import api as air
from air.backend.xrt_runner import XRTRunner

X, Y = air.tensor([64], air.i32), air.tensor([64], air.i32)
bump = air.extern(sys.argv[1], object="bump.o")
launch = air.launch(name=sys.argv[1] + "_all")

@launch.body
def _():
    herd = air.herd(range(1), shape=[1])

    @herd.body
    def _(i):
        a, b = (air.alloc([64], air.i32, scope=herd.private()) for _ in range(2))
        air.ops.load(a, X[0:64])
        bump(a, b)
        air.ops.store(b, Y[0:64])

x = np.arange(64, dtype=np.int32)
sys.exit(XRTRunner().run_test(launch.build(), inputs=[x], expected_outputs=[x + 5]))
"""
KERNEL = """#include <aie_api/aie.hpp>
extern "C" void bump(int *in, int *out) {
  for (int i = FIRST; i < 64; i += 16)
    aie::store_v(out + i, aie::add(aie::load_v<16>(in + i), AMOUNT));
}
"""
MAKEFILE = """FIRST ?= 0
TARGET ?= aie2p
CXX = $(PEANO_INSTALL_DIR)/bin/clang++ -O2 -std=c++20 --target=$(TARGET)-none-unknown-elf -mllvm -aie-disable-fold-imm
run: build/bump.o
\t@cd build && PYTHONPATH=elsewhere python3 ../design.py bump
build/bump.o: bump.cc
\t@mkdir -p build
\t@$(CXX) -I $(dir $(shell which aie-opt))/../include -DAMOUNT=5 -DFIRST=$(FIRST) -c $< -o $@
"""
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="the system has no make")


@pytest.fixture
def herdsim(tmp_path):
    for name, text in {"design.py": SCRIPT, "bump.cc": KERNEL, "Makefile": MAKEFILE}.items():
        (tmp_path / name).write_text(text)

    def run(*words, name="exec"):
        command = [sys.executable, "-m", "herdsim", name, "--json", "r.json", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done, json.loads((tmp_path / "r.json").read_text())

    return run


def findings(report):
    return [(entry["severity"], entry["code"]) for entry in report["diagnostics"]]


@needs_make
def test_make_run_builds_and_runs_the_kernel_and_run_then_uses_its_object(herdsim, tmp_path):
    done, report = herdsim("--", "make", "--no-print-directory", "run")
    assert (done.returncode, done.stdout, findings(report)) == (0, "PASS!\n", [])
    assert report["runs"][0]["kernels"] == [{"name": "bump", "by": "compiled"}]
    assert "bump_all on npu2" in done.stderr

    (tmp_path / "bump.cc").write_text(KERNEL + "// changed\n")
    done, again = herdsim(
        "design.py", "--kernels", "build/bump.o", "--device", "npu1", "--", "bump", name="run"
    )
    assert (done.returncode, findings(again)) == (0, [("warning", "kernel")] * 2)
    assert "built for aie2p" in done.stderr and "older than its source" in done.stderr


@needs_make
def test_a_fault_fails_the_command_at_the_kernels_line(herdsim, tmp_path):
    done, report = herdsim("--", "make", "run", "FIRST=1")
    assert (done.returncode, report["exit_status"], findings(report)) == (2, 2, [("error", "misaligned")])
    assert (report["diagnostics"][0]["file"], report["diagnostics"][0]["line"]) == (
        str(tmp_path / "bump.cc"),
        4,
    )


@needs_make
def test_make_builds_with_spaces_in_tmpdir_and_again_once_a_header_goes(herdsim, tmp_path, monkeypatch):
    (tmp_path / "my tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "my tmp"))
    (tmp_path / "Makefile").write_text(MAKEFILE.replace(" -c ", " -MD -c ") + "-include build/bump.d\n")
    (tmp_path / "odd #1.h").write_text("")
    (tmp_path / "bump.cc").write_text('#include "odd #1.h"\n' + KERNEL)
    assert herdsim("make", "build/bump.o")[0].returncode == 0
    assert subprocess.run(["make", "-q", "build/bump.o"], cwd=tmp_path).returncode == 0
    (tmp_path / "odd #1.h").unlink()
    assert subprocess.run(["make", "-q", "build/bump.o"], cwd=tmp_path).returncode == 1


def test_the_reports_cover_every_process_and_the_tools_join_and_rename(herdsim, tmp_path):
    script = """set -e
    cd "$PEANO_INSTALL_DIR/bin"; tools=$PWD; cd - > /dev/null
    $tools/clang++ --target=aie2-none-unknown-elf -DAMOUNT=5 -DFIRST=0 -c bump.cc -o one.o
    $tools/llvm-objcopy --prefix-symbols=other_ one.o two.o
    $tools/llvm-ar rcs both.a two.o
    $tools/ld.lld -r -o bump.o one.o both.a
    python -m herdsim run design.py -- bump | head -1
    python -c 'import subprocess, sys; subprocess.check_call([sys.executable, "design.py", "other_bump"], env={})'
    exit 7"""
    done, report = herdsim(
        "--device", "npu1", "--report", "r.html", "--trace", "t{run}.json", "sh", "-c", script
    )
    assert (done.returncode, done.stdout, findings(report)) == (7, "PASS!\nPASS!\n", [])
    assert [(run["function"], run["device"]) for run in report["runs"]] == [
        ("bump_all", "npu1"),
        ("other_bump_all", "npu1"),
    ]
    assert "other_bump_all on npu1" in (tmp_path / "r.html").read_text()
    assert all(json.loads((tmp_path / f"t{number}.json").read_text())["traceEvents"] for number in (1, 2))


def test_an_uncaught_error_keeps_its_status_and_strict_sees_one_that_is_ignored(herdsim):
    done, report = herdsim("python", "design.py", "bump")
    assert (done.returncode, findings(report)) == (3, [("error", "unknown-kernel")])
    done, _ = herdsim("--strict", "--timing-only", "sh", "-c", "python design.py bump || true")
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("words", "status", "output"),
    [
        (["python", "-c", "import sys; print([m for m in sys.modules if 'herdsim.' in m])"], 0, "[]\n"),
        (["sh", "-c", "kill $$"], 143, ""),
        (["./no-such-program"], 127, ""),
    ],
)
def test_a_command_that_simulates_nothing_is_left_alone(herdsim, words, status, output):
    done, report = herdsim("--", *words)
    assert (done.returncode, done.stdout, report["runs"]) == (status, output, [])
    assert status == 127 or done.stderr == ""
