"""What a session records of a script, whatever the script does with the errors."""

import pytest

from herdsim import launcher
from herdsim.compiler import pipeline
from herdsim.session import Session

MODULE = "func.func @main(%a: memref<4xi32>) { return }"


def session_of(tmp_path, source):
    script, session = tmp_path / "script.py", Session()
    script.write_text(source)
    launcher.execute(session, str(script))
    return session


def test_a_refusal_counts_even_if_the_script_catches_it(tmp_path):
    source = (
        "from air.backend.xrt import XRTBackend\ntry:\n    XRTBackend(warp=9)\nexcept Exception:\n    pass\n"
    )
    session = session_of(tmp_path, source)
    assert [(d.code, d.line) for d in session.diagnostics] == [("unsupported", 3)]
    assert session.exit_status == 3


def test_a_script_may_probe_for_a_name(tmp_path):
    assert session_of(tmp_path, "import air.ir\nassert not hasattr(air.ir, 'Missing')\n").exit_status == 0


@pytest.mark.parametrize("handler", ["pass", "raise"])
def test_a_fault_of_the_compiler_is_not_blamed_on_the_script(tmp_path, monkeypatch, handler):
    monkeypatch.setattr(pipeline, "inline_calls", None)
    source = f"from air.backend.xrt import XRTBackend\ntry:\n    XRTBackend().compile({MODULE!r})\n"
    (diagnostic,) = session_of(tmp_path, f"{source}except Exception:\n    {handler}\n").diagnostics
    assert (diagnostic.code, diagnostic.line) == ("internal", 3)
    assert diagnostic.message.startswith("herdsim failed with TypeError")


def test_the_outputs_that_run_test_compares_are_counted(tmp_path):
    source = "import numpy as np\nfrom air.backend.xrt_runner import XRTRunner\n"
    source += f"XRTRunner().run_test({MODULE!r}, [], [np.zeros(4, np.int32)])\n"
    assert session_of(tmp_path, source).outputs_compared == 1
