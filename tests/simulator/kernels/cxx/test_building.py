"""Finding, building, caching and saving the C++ of a program."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import herdsim
from herdsim.simulator.kernels import registry_scope
from herdsim.simulator.kernels.cxx import build, compilers, flags
from herdsim.simulator.kernels.cxx.messages import build_error
from herdsim.simulator.kernels.cxx.paths import cache_dir
from support.command import codes, herdsim_command, run_with_report
from support.cxx import compiled, design

FILL = """#include "value.h"
extern "C" void fill(int *, int *out) {
  for (int i = 0; i < 64; i++) out[i] = VALUE + EXTRA;
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "a folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "fill.cc").write_text(FILL)
    (folder / "value.h").write_text("#define VALUE 7\n")
    (folder / "design.mlir").write_text(design("fill"))
    return folder


@pytest.fixture
def builds(monkeypatch):
    """The command lines of the kernels that get compiled."""
    seen, real = [], compilers.Compiler.compile

    def compile(self, words, *, checked):
        seen.extend([words] * ("-MD" in words))
        return real(self, words, checked=checked)

    monkeypatch.setattr(compilers.Compiler, "compile", compile)
    return seen


def filled(extra):
    return int(herdsim.run(compiled(design("fill"), "fill.cc", f"-DEXTRA={extra}")).arguments[1][0, 0])


def test_the_cache_follows_flags_and_headers_and_survives_damage(folder, builds, monkeypatch):
    monkeypatch.setenv("HERDSIM_CACHE", str(folder / "cache"))
    assert ([filled(0), filled(0), filled(10), filled(0)], len(builds)) == ([7, 7, 17, 7], 2)
    (folder / "value.h").write_text("#define VALUE 8\n")
    assert (filled(0), len(builds)) == (8, 3)
    for entry in cache_dir().glob("*.json"):
        entry.write_text(entry.read_text()[:-5])
    assert (filled(0), len(builds)) == (8, 4)


def test_builds_at_the_same_time_agree():
    with ThreadPoolExecutor(3) as pool:
        units = list(
            pool.map(lambda _: build.compile_unit("fill.cc", flags.parse(["-DEXTRA=1"]), "aie2"), range(3))
        )
    assert [unit.symbols for unit in units] == [{"fill": "fill"}] * 3


@pytest.mark.parametrize(
    ("body", "status", "code", "words"),
    [
        ("aie::teleport(out);", 3, "unsupported", "teleport"),
        ("aie::load_v<16>(out).to_tea();", 3, "unsupported", "to_tea"),
        ("int helper(int); out[0] = helper(1);", 3, "unsupported", "uses helper, and nothing defines it"),
        ("out[0] = (unsigned)out & 31;", 3, "unsupported", "loses"),
        ("#error give a size", 2, "syntax", "give a size"),
        ("out[0] = 1 +;", 2, "syntax", "expected expression"),
    ],
)
def test_a_kernel_that_cannot_be_built_is_refused_at_its_line(folder, body, status, code, words):
    (folder / "bad.cc").write_text(
        f'#include <aie_api/aie.hpp>\nextern "C" void fill(int *, int *out) {{\n  {body}\n}}\n'
    )
    done, report = run_with_report(folder, "design.mlir", "--kernels", "bad.cc")
    (found,) = report["diagnostics"]
    assert (done.exit_code, found["code"], found["file"], found["line"]) == (
        status,
        code,
        str(folder / "bad.cc"),
        3,
    )
    assert words in found["message"]


def test_without_a_compiler_the_error_says_what_to_install(folder, monkeypatch):
    monkeypatch.delenv("HERDSIM_CXX", raising=False)
    monkeypatch.setattr(compilers.importlib.util, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", str(folder))
    done = herdsim_command("run", "design.mlir", "--kernels", "fill.cc")
    assert done.exit_code == 3
    assert "pip install 'herdsim[cxx]'" in done.stderr


@pytest.mark.parametrize("option", ["absent.cc", "fill.cc -DA='", "fill.cc -I", "real.o"])
def test_a_bad_option_is_an_input_error(folder, option):
    (folder / "real.o").write_bytes(b"\x7fELF from another compiler")
    (folder / "design.mlir").write_text(design("fill", link_with="real.o"))
    done, report = run_with_report(folder, "design.mlir", "--kernels", option)
    assert (done.exit_code, codes(report)) == (2, ["input"])


def test_an_object_of_the_real_compiler_is_named_as_the_reason_for_a_missing_kernel(folder):
    (folder / "kernels.o").write_bytes(b"\x7fELF from another compiler")
    done = herdsim_command("run", "design.mlir")
    assert done.exit_code == 3
    assert "kernels.o was not built by herdsim" in done.stderr and "make clean" in done.stderr


def test_all_missing_kernels_are_reported_at_once():
    text = """func.func private @one() func.func private @two()
    func.func @main() { func.call @one() : () -> () func.call @two() : () -> () func.call @one() : () -> () return }"""
    with pytest.raises(herdsim.UnsupportedError) as caught:
        herdsim.run(text)
    assert [found.message.split()[3] for found in caught.value.diagnostics] == ["@one", "@two"]


@pytest.mark.parametrize("object_file", ["passThrough.cc.o", None])
def test_a_function_that_lacks_extern_c_is_not_covered_by_a_shipped_stand_in(folder, object_file):
    (folder / "plain.cc").write_text("void passThroughLine(int *, int *, int) {}\n")
    with registry_scope(), pytest.raises(herdsim.UnsupportedError, match='lacks extern "C"'):
        herdsim.kernel_source("plain.cc", object=object_file)
        herdsim.run(design("passThroughLine", "64 : i32", link_with="passThrough.cc.o"))


def test_a_source_may_be_c_and_its_path_quoted(folder):
    (folder / "fill.c").write_text(FILL.replace('extern "C" ', "").replace("*out", "*restrict out"))
    done = herdsim_command(
        "run", "design.mlir", "--kernels", f"'{folder}/fill.c' -DEXTRA=2", "--save", "out.npz"
    )
    assert done.exit_code == 0, done.stderr
    assert (np.load("out.npz")["arg1"] == 9).all()


def test_cxx_wins_over_a_shipped_stand_in_and_has_its_own_cycles(folder):
    (folder / "pass.cc").write_text(
        'extern "C" void passThroughLine(int *in, int *out, int n) { for (int i = 0; i <= n; i++) out[i] = 3; }\n'
    )
    text = design("passThroughLine", "64 : i32", link_with="passThrough.cc.o")
    shipped, own = herdsim.run(text), herdsim.run(compiled(text, "pass.cc"))
    assert [(found.severity, found.code) for found in shipped.diagnostics] == [("note", "stand-in")]
    assert [(found.severity, found.code) for found in own.diagnostics] == [("warning", "out-of-bounds")]
    # A scalar store in every second cycle, against a load and a store for each 64 bytes.
    assert own.cycles - shipped.cycles == pytest.approx(65 * 2 - 4 * 8, abs=12)
    assert (own.arguments[1] == 3).all() and not shipped.arguments[1].any()


def test_a_saved_program_carries_its_code_and_runs_it_only_when_asked(folder):
    done = herdsim_command("compile", "design.mlir", "--kernels", "fill.cc -DEXTRA=2", "-o", "saved.json")
    assert done.exit_code == 0, done.stderr
    (folder / "fill.cc").unlink()
    assert json.loads((folder / "saved.json").read_text())["native_code"] is True
    for options in ([], ["--timing-only"]):
        refused = herdsim_command("run", "saved.json", *options)
        assert (refused.exit_code, "--run-native-code" in refused.stderr) == (2, True)
    with pytest.raises(herdsim.InputError, match="carries native code"):
        herdsim.run(herdsim.load_program("saved.json"))
    assert herdsim_command("run", "saved.json", "--run-native-code", "--save", "out.npz").exit_code == 0
    assert (np.load("out.npz")["arg1"] == 9).all()


def test_a_saved_program_takes_the_cxx_that_is_named_for_it():
    assert herdsim_command("compile", "design.mlir", "-o", "saved.json").exit_code == 0
    assert herdsim_command("run", "saved.json").exit_code == 3
    assert herdsim_command("run", "saved.json", "--kernels", "fill.cc -DEXTRA=2").exit_code == 0


def test_a_clang_without_bfloat16_is_called_too_old():
    problem = build_error("<built-in>:1:10: error: __bf16 is not supported on this target", "kernel.cc")
    assert "too old" in problem.diagnostic.hint
