import importlib
import subprocess
import sys
import types

import pytest

import herdsim.air.dialects.air
from herdsim.air_names import serving_air
from herdsim.simulator.diagnostics import UnsupportedError


def run(source):
    scope = {}
    with serving_air():
        exec(compile(source, "script.py", "exec"), scope)
    return scope


def test_air_is_the_same_modules():
    scope = run(
        "import air.dialects.air as a\nfrom air.dialects import arith\nimport air\nmodule = air.ir.Module"
    )
    assert scope["a"] is herdsim.air.dialects.air
    assert scope["a"].__spec__.name == "herdsim.air.dialects.air"
    assert scope["arith"] is herdsim.air.dialects.arith
    assert scope["module"] is herdsim.air.ir.Module


@pytest.mark.parametrize("package", ["air", "herdsim.air"])
def test_a_star_import_brings_what_it_does_in_mlir_air(package):
    scope = run(f"from {package}.dialects.air import *")
    assert {"herd", "MemorySpace", "MemRefType", "T", "arith", "FuncOp", "CallOp", "np"} <= set(scope)
    assert "publish" not in scope


def test_what_upstreams_modules_import_for_themselves_is_served():
    scope = run("from air.extras.types import MemRefType\nfrom air.api.types import *")
    assert scope["MemRefType"] is herdsim.air.ir.MemRefType
    assert scope["bfloat16"] is scope["bf16"].np_dtype
    assert scope["np"].int8 is scope["i8"].np_dtype


def test_an_installed_air_is_put_back(monkeypatch):
    installed, finders = types.ModuleType("air"), list(sys.meta_path)
    monkeypatch.setitem(sys.modules, "air", installed)
    with pytest.raises(KeyError), serving_air():
        with serving_air():
            importlib.import_module("air.ir")
        assert importlib.import_module("air") is herdsim.air
        raise KeyError
    assert sys.modules["air"] is installed
    assert "air.ir" not in sys.modules
    assert sys.meta_path == finders


@pytest.mark.parametrize(
    ("source", "kind", "name"),
    [
        ("from air.dialects.arith import addii", ImportError, "air.dialects.arith.addii"),
        ("from air.dialects import nvgpu", ImportError, "air.dialects.nvgpu"),
        ("from herdsim.air.dialects import nvgpu", ImportError, "air.dialects.nvgpu"),
        ("import air.dialects.transform.structured", ModuleNotFoundError, "air.dialects.transform"),
        ("from air.compiler.aircc.main import run", ModuleNotFoundError, "air.compiler.aircc"),
        ("import air.ir; air.ir.AsmState", AttributeError, "air.ir.AsmState"),
        ("import air.ir; air.ir.Module.write_bytecode", AttributeError, "Module.write_bytecode"),
        ("import air.ir; air.ir.IndexType.get().typeid", AttributeError, "IndexType.typeid"),
    ],
)
def test_a_missing_name_says_so(source, kind, name):
    with pytest.raises(UnsupportedError) as raised:
        run(f"\n{source}")
    found = raised.value.diagnostic
    assert isinstance(raised.value, kind)
    assert (found.message, found.file, found.line) == (
        f"herdsim has no `{name}`; it may be newer than herdsim",
        "script.py",
        2,
    )
    assert str(raised.value).startswith("script.py:2: error[unsupported]")


def test_a_near_miss_gets_a_suggestion_and_probing_still_works():
    with pytest.raises(UnsupportedError, match="did you mean `AllocOp`"):
        run("from air.dialects.memref import AlocOp")
    assert run("import air.ir\nfound = hasattr(air.ir, 'nothing')")["found"] is False


@pytest.mark.parametrize(
    ("source", "nearest"),
    [
        ("import air.dialects.arth", "arith"),
        ("from air.extras.types import MemRefTyp", "MemRefType"),
        ("from air.dialects.air import MemorySpace; MemorySpace.L1x", "L1"),
        ("from air.dialects.vector import CombiningKind; CombiningKind.ADDF", "ADD"),
        ("from air.backend.xrt import XRTCompileArtifact as A; A().kernal", "kernel"),
        ("from air.backend.xrt import XRTCompileArtifact as A; A(hostdir='.')", "host_dir"),
    ],
)
def test_modules_members_and_artifacts_get_suggestions_too(source, nearest):
    with pytest.raises(UnsupportedError, match=f"newer than herdsim\nfix: did you mean `{nearest}`"):
        run(source)


def test_upstream_s_own_runner_imports_but_is_refused():
    with pytest.raises(UnsupportedError, match=r"script.py:1") as raised:
        run("import air.compiler.util; air.compiler.util.Runner({})")
    assert not isinstance(raised.value, ImportError | AttributeError)


def test_importing_the_builders_loads_nothing_heavy():
    code = "import sys, herdsim.air.dialects.air, herdsim.air.dialects.scf; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"ml_dtypes", "herdsim.compiler.frontend.parser", "herdsim.compiler.ir.printer"} & set(loaded)
