import sys
import tomllib
from pathlib import Path

import pytest

from support.sweeps import KERNEL

pytest_plugins = ["pytester"]


@pytest.fixture
def run(pytester, monkeypatch):
    """Run the tests in a text, and return the result and each test's failure, or else its outcome."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("AIR_TARGET_DEVICE", raising=False)
    # pytester forgets the modules that a run imports, and NumPy's cannot be loaded twice.
    monkeypatch.setattr(
        "_pytest.pytester.SysModulesSnapshot.restore", lambda _: sys.modules.pop("test_user", None)
    )

    def run(text, *options):
        pytester.makepyfile(test_user=f"import pytest\n{KERNEL}\n{text}")
        result = pytester.runpytest_inprocess("-p", "herdsim.pytest_plugin", "--strict-markers", *options)
        reports = (
            result.reprec.getreports("pytest_runtest_logreport") if hasattr(result.reprec, "calls") else []
        )
        told = [report for report in reports if report.when == "call" or not report.passed]
        return result, {r.nodeid.split("::test_")[1]: r.longreprtext if r.failed else r.outcome for r in told}

    return run


def test_the_plugin_is_an_entry_point():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"]["pytest11"] == {"herdsim": "herdsim.pytest_plugin"}


def test_unless_asked_for_it_loads_nothing_and_when_asked_it_serves_conftest(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
import sys, pytest

@pytest.mark.herdsim(max_cycles=1)
def test_off():
    loaded = {name for name in sys.modules if name.split(".")[0] in ("herdsim", "numpy", "air")}
    assert loaded == {"herdsim", "herdsim.pytest_plugin"}

def test_results(herdsim_results):
    assert herdsim_results == []
""")
    options = ["-p", "herdsim.pytest_plugin", "--strict-markers"]
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=1, skipped=1)
    pytester.makeconftest("import air.ir")
    pytester.runpytest_subprocess(*options, "--herdsim", "-k", "results").assert_outcomes(passed=1)


def test_faults_fail_a_test_with_their_diagnostics(run):
    _, tests = run(
        """
def test_right(): assert copy() == 0
def test_asserted(): assert copy(error=1) == 0
def test_ignored(): copy(error=1)
def test_exits(): raise SystemExit(copy(error=1))
def test_raised(): copy(1 << 16, 1 << 16)
def test_swallowed():
    try: copy(stack_size=65000)
    except Exception: pass

@pytest.fixture
def broken(): copy(error=1)
def test_fixture(broken): pass

@pytest.mark.xfail(strict=True)
def test_known(): assert copy(error=1) == 0

import unittest
class Case(unittest.TestCase):
    def test_unit(self): self.assertEqual(copy(error=1), 0)

@pytest.mark.herdsim(expect="mismatch")
def test_negative(): assert copy(error=1) != 0

@pytest.mark.herdsim(expect="out-of-memory")
def test_too_big(): copy(1 << 16, 1 << 16)

@pytest.mark.herdsim(expect="deadlock")
def test_unmet(): copy()
def test_after(): assert copy() == 0
""",
        "--herdsim",
    )
    assert [tests[name] for name in ("right", "known", "negative", "after")] == [
        "passed",
        "skipped",
        "passed",
        "passed",
    ]
    assert all(
        "error[mismatch]" in tests[name] for name in ("asserted", "ignored", "exits", "fixture", "unit")
    )
    assert all("error[out-of-memory]" in tests[name] for name in ("raised", "swallowed"))
    assert "test_user.py:" in tests["raised"]
    assert "pipeline.py" not in tests["raised"]
    assert tests["ignored"].count("error[mismatch]") == 1
    assert tests["too_big"] == "passed"
    assert "expects deadlock" in tests["unmet"]
    assert "air" not in sys.modules


def test_budgets_markers_and_results(run):
    result, tests = run(
        """
def test_option(): copy()

@pytest.mark.herdsim(max_cycles=10**9)
class TestRoomy:
    def test_inherited(self, herdsim_results):
        copy(), copy()
        assert [result.program.device.name for result in herdsim_results] == ["npu1"] * 2

    @pytest.mark.herdsim(device="npu2", timing_only=True)
    def test_merged(self, herdsim_results):
        assert copy(error=1) == 0 and herdsim_results[0].program.device.name == "npu2"

    def test_idle(self): pass

@pytest.mark.herdsim(cycles=5)
def test_typo(): pass

@pytest.mark.skip
@pytest.mark.herdsim(device="npu9")
def test_skipped(): pass
""",
        "--herdsim-device=npu1",
        "--herdsim-max-cycles=10",
        "--junitxml=junit.xml",
    )
    assert "over its budget of 10" in tests["option"]
    assert (tests["inherited"], tests["merged"], tests["skipped"]) == ("passed", "passed", "skipped")
    assert "ran no program" in tests["idle"]
    assert "cannot take cycles=5" in tests["typo"]
    result.stdout.fnmatch_lines(["3 tests ran a program*", "timing only: the outputs of 1 were not checked"])
    assert Path("junit.xml").read_text().count("herdsim_cycles") == 3


def test_a_mismatch_while_a_module_is_imported_fails_its_collection(run):
    result, _ = run("copy(error=1)\ndef test_nothing(): pass", "--herdsim")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*error[[]mismatch[]]*"])


EXTERNAL = '''
from air.ir import Module
TEXT = """
func.func private @produce(memref<8xi32, 2>) attributes {link_with = "produce.o"}
func.func @main(%out: memref<8xi32>) {
  %c1 = arith.constant 1 : index
  air.herd @core tile (%x, %y) in (%sx=%c1, %sy=%c1) args(%target=%out) : memref<8xi32> {
    %buffer = memref.alloc() : memref<8xi32, 2>
    func.call @produce(%buffer) : (memref<8xi32, 2>) -> ()
    air.dma_memcpy_nd (%target[] [] [], %buffer[] [] []) : (memref<8xi32>, memref<8xi32, 2>)
  }
  return
}"""
def run_text(text, value):
    return XRTRunner().run_test(Module.parse(text), inputs=[], expected_outputs=[np.full(8, value, np.int32)])
'''


def test_stand_ins_come_from_a_file_and_are_forgotten(run):
    Path("stand_ins.py").write_text(
        "import herdsim\n@herdsim.kernel(cycles=8)\ndef produce(out): out[:] = 7\n"
    )
    text = f"{EXTERNAL}\ndef test_call(): assert run_text(TEXT, 7) == 0"
    assert run(text, "--herdsim-kernels=stand_ins.py")[1] == {"call": "passed"}
    assert "unknown-kernel" in run(text, "--herdsim")[1]["call"]


def test_warnings_are_listed_and_fail_only_when_strict(run):
    text = f"{EXTERNAL}\ndef test_unset(): run_text(TEXT.replace('func.call', '//'), 0)"
    result, tests = run(text, "--herdsim", "-k", "unset")
    assert tests == {"unset": "passed"}
    result.stdout.fnmatch_lines(["*test_unset: *uninitialized-read*"])
    assert "uninitialized-read" in run(text, "--herdsim-strict")[1]["unset"]


@pytest.mark.parametrize(
    "option", ["--herdsim-device=npu9", "--herdsim-kernels=absent.py", "--herdsim-max-cycles=-1"]
)
def test_bad_options_are_usage_errors(run, option):
    assert run("", option)[0].ret == pytest.ExitCode.USAGE_ERROR


OWN_API = """
import herdsim
TEXT = '''
func.func @main(%out: memref<8xi32>) {
  %c1 = arith.constant 1 : index
  air.herd tile (%x, %y) in (%sx=%c1, %sy=%c1) args(%target=%out) : memref<8xi32> {
    %unset = memref.alloc() : memref<8xi32, 2>
    air.dma_memcpy_nd (%target[] [] [], %unset[] [] []) : (memref<8xi32>, memref<8xi32, 2>)
  }
  return
}'''
def test_run(): herdsim.run(TEXT)

@pytest.mark.herdsim(max_cycles=10**6, device="npu1", timing_only=True)
def test_marked(herdsim_results):
    result = herdsim.run(TEXT, checks=False)
    assert (herdsim_results, result.program.device.name, result.timing_only) == ([result], "npu1", False)

def test_caught():
    with pytest.raises(herdsim.InputError):
        herdsim.run(TEXT, "words")
"""


@pytest.mark.parametrize(
    ("option", "code"),
    [("--herdsim-max-cycles=10", "over-budget"), ("--herdsim-strict", "uninitialized-read")],
)
def test_the_options_cover_herdsim_s_own_api_whose_errors_a_test_may_catch(run, option, code):
    _, tests = run(OWN_API, option, "-v")
    assert code in tests.pop("run")
    assert tests == {"marked": "passed", "caught": "passed"}


def test_a_pytest_without_the_newer_names_can_load_it_and_is_told_what_is_needed(pytester):
    pytester.makepyfile("def test_nothing(): pass")
    old = (
        "import sys, pytest\ndel pytest.Parser, pytest.Config, pytest.FixtureRequest, pytest.version_tuple\n"
    )
    command = [sys.executable, "-c", f"{old}import herdsim\nsys.exit(pytest.main(sys.argv[1:]))", "-Werror"]
    pytester.run(*command).assert_outcomes(passed=1)
    pytester.run(*command, "--herdsim").stderr.fnmatch_lines(["*needs pytest 7 or later*"])
