import pytest

from herdsim.compiler import pipeline
from herdsim.compiler.mapping.table import Pass, map_design
from herdsim.compiler.mapping.verifier import verify

VERIFIED = ("tests/compiler/", "tests/test_cases", "tests/test_random_designs")


@pytest.fixture(autouse=True)
def verify_after_each_pass(request, monkeypatch):
    """In the compiler's tests and those of whole designs, the verifier follows every mapping pass."""

    def map_and_verify(design, passes):
        check = Pass("verify", lambda design, _: verify(design))
        program = map_design(design, [check, *(step for each in passes for step in (each, check))])
        verify(design, complete=True)
        return program

    if request.node.nodeid.startswith(VERIFIED):
        monkeypatch.setattr(pipeline, "map_design", map_and_verify)


@pytest.fixture(scope="session", autouse=True)
def own_cache_of_kernels(tmp_path_factory):
    """The tests share one cache, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HERDSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
