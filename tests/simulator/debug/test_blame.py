"""Where a mismatch is put, and that following it back never costs the verdict."""

import itertools

import numpy as np
import pytest

import herdsim
from herdsim.simulator.debug import accounts, history
from herdsim.simulator.debug.accounts import explain_mismatch
from support.air_text import add, alloc, dma, get, herd, i32, in_herd, in_segment, l1, loop, put
from support.command import herdsim_command

HOST, TILE, DATA = i32(2, 32), l1(32), np.arange(1, 65, dtype=np.int32).reshape(2, 32)
ROW = "[%i, 0] [1, 32] [32, 1]"
DECLARED = f"func.func private @hard_to_probe({TILE}, {TILE})"
CALL = f"func.call @hard_to_probe(%p, %q) : ({TILE}, {TILE}) -> ()\n"


def by_rows(code, before=""):
    trip = dma("%p", TILE, f"%a{ROW}", HOST) + code + dma(f"%b{ROW}", HOST, "%q", TILE)
    return in_herd(alloc("p", TILE) + alloc("q", TILE) + loop("i", 2, trip), before=before, a=HOST, b=HOST)


def explained(text, is_right, data=DATA):
    """The mismatch of the second argument, and the line of text that it is put at."""
    result = herdsim.run(text, data, np.zeros_like(data))
    blank = herdsim.Diagnostic("error", "mismatch", "it is wrong")
    found = explain_mismatch(blank, result, 1, np.flatnonzero(~is_right), np.flatnonzero(is_right))
    return found, text.split("\n")[found.location.line - 1]


def test_an_element_that_is_right_by_chance_is_not_the_one_to_compare_with():
    # Element 28 is wrong. 29 is right among wrong ones, and 27 is a zero.
    data, is_right = np.where(DATA == 28, 0, DATA), np.isin(np.arange(64), [*range(28), 29])
    found, _ = explained(by_rows(add("q", "p", "p", TILE)), is_right, data)
    assert "b[0, 26], which is right" in found.message


def test_puts_in_another_order_than_their_gets_are_named():
    core = alloc("p", TILE) + alloc("bias", l1(8)) + get("in", "%p", TILE) + get("in", "%bias", l1(8))
    bias_first = put("in", "%a[1, 0] [1, 8] [32, 1]", HOST) + put("in", "%a[0, 0] [1, 32] [32, 1]", HOST)
    body = bias_first + herd(core + dma("%b[0, 0] [1, 32] [32, 1]", HOST, "%p", TILE), b=HOST)
    found, line = explained(in_segment(body, "air.channel @in [1, 1]", a=HOST, b=HOST), np.zeros(64, bool))
    assert "are the puts in the order of the gets?" in found.message
    assert "[1, 8]" in line


@pytest.mark.parametrize(
    ("module", "name", "value"), [(history, "_MOST_EVENTS", 2), (accounts, "origin_of", None)]
)
def test_a_mismatch_outlives_any_failure_to_explain_it(module, name, value, monkeypatch):
    monkeypatch.setattr(module, name, value)
    found, _ = explained(by_rows(add("q", "p", "p", TILE)), np.arange(64) != 5)
    assert found.code == "mismatch"
    assert found.message.startswith("it is wrong\nit cannot be followed back")


def test_a_kernel_that_fails_on_other_values_is_tried_only_once():
    calls = []

    @herdsim.kernel("hard_to_probe", cycles=1)
    def _(p, q):
        calls.append(p[0] in DATA[:, 0] and p[1] == p[0] + 1 and p[31] == p[0] + 31)
        assert calls[-1]
        q[:] = p

    found, _ = explained(by_rows(CALL, before=DECLARED), np.arange(64) != 5)
    assert calls.count(False) == 1
    assert "b[0, 5] comes from a[0, 0:32] at most" in found.message
    assert "never wrote" not in str(found)


def test_a_value_that_a_second_run_does_not_give_is_not_followed():
    count = itertools.count()

    @herdsim.kernel("hard_to_probe", cycles=1)
    def _(p, q):
        q[:] = p + next(count)

    found, _ = explained(by_rows(CALL, before=DECLARED), np.arange(64) != 5)
    assert "from a fresh load, b[0, 5] is 8, so it depends on what an earlier dispatch left" in found.message
    assert not found.related


IRON = """
import aie.iron as iron
import numpy as np
from aie.utils.verify import assert_pass

@iron.jit
def design(a: iron.In, b: iron.Out):
    row = np.ndarray[(16,), np.dtype[np.float32]]
    given, made = iron.ObjectFifo(row, name="given"), iron.ObjectFifo(row, name="made")
    source = 'extern "C" void f(float *x, float *y) { for (int i = 0; i < 16; i++) y[i] = x[i] / x[i]; }'
    f = iron.ExternalFunction("f", source_string=source, arg_types=[row, row])

    def work(given, made, f):
        f(given.acquire(1), made.acquire(1))
        given.release(1)
        made.release(1)

    def sequence(a, b):
        given.prod().fill(a)
        made.cons().drain(b, wait=True)

    workers = [iron.Worker(work, [given.cons(), made.prod(), f])]
    return iron.Program(iron.get_current_device(), iron.Runtime(sequence, [row, row]), workers).resolve_program()

b = iron.zeros(16, dtype=np.float32)
design(iron.arange(16, dtype=np.float32), b)
assert_pass(b.numpy(), np.ones(16, np.float32))
"""


def test_a_nan_of_a_cxx_kernel_is_named_under_assert_pass(tmp_path):
    (tmp_path / "design.py").write_text(IRON)
    done = herdsim_command("run", tmp_path / "design.py")
    assert "design.py:14: error[mismatch]" in done.stderr
    assert "@f makes nan in made[0], with given_cons[0] from 0 to 15" in done.stderr
    # The two fifos are made at one line, and are two links of the chain.
    assert "the DMA of made sends made[0][0]" in done.stderr
    assert "the DMA of given brings it to given_cons[0]" in done.stderr
