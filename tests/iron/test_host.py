"""`iron.jit`, tensors, and the helpers that check and time a design."""

import argparse

import numpy as np
import pytest
from ml_dtypes import bfloat16

import herdsim
from support.iron import ints, iron_session, one_worker, served


@pytest.fixture
def builds():
    return []


@pytest.fixture
def design(iron, builds):
    def count(given, made, seen):
        seen[0] += 1
        made[0] = given[0] + seen[0]

    @iron.jit
    def design(a: iron.In, b: iron.Out, *, n: iron.CompileTime[int] = 2):
        """Adds to each element the number of objects that the core has seen."""
        builds.append(n)
        return one_worker(count, ints(1), ints(1), iron.Buffer(initial_value=np.int32([0])), size=ints(n))

    return design


def call(iron, design, size=2, **constants):
    made = iron.zeros(size, dtype=np.int32)
    design(iron.full(size, 100, dtype=np.int32), made, **constants)
    return made.numpy().tolist()


def test_each_set_of_constants_is_built_once_and_keeps_its_state(iron, design, builds):
    assert call(iron, design, n=2) == [101, 102]
    assert call(iron, design, 3, n=3) == [101, 102, 103]
    assert call(iron, design.specialize(n=2)) == [103, 104]
    assert builds == [2, 3]


def test_clearing_a_designs_cache_builds_it_afresh(iron, design, builds):
    call(iron, design)
    design._kernel_cache.clear()
    assert call(iron, design) == [101, 102]
    assert builds == [2, 2]


def test_state_ends_with_its_session(iron, design):
    call(iron, design)
    iron.set_current_device(iron.device.NPU2Col1())
    with iron_session("npu1"):
        assert (iron.get_current_device().cols, call(iron, design)) == (4, [101, 102])


def test_one_tensor_may_be_both_arguments(iron, design):
    both = iron.arange(2, dtype=np.int32)
    design(both, both)
    assert both.numpy().tolist() == [1, 3]


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        (
            lambda iron: [iron.zeros(3), iron.zeros(2)],
            {},
            "`a` has 3 elements, and the runtime sequence declares 2",
        ),
        (lambda iron: [np.zeros(2), iron.zeros(2)], {}, "must be a tensor"),
        (lambda iron: [iron.zeros(2), iron.zeros(2), 2], {}, "takes 2 tensors"),
        (lambda iron: [iron.zeros(2), iron.zeros(2)], {"m": 1}, "`m` is no compile-time parameter"),
    ],
)
def test_a_call_that_does_not_fit_raises_before_the_run(session, iron, design, arguments, keywords, words):
    with pytest.raises(herdsim.ProgramError, match=words):
        design(*arguments(iron), **keywords)
    assert len(session.runs) == 0


def test_the_unmarked_form_is_given_the_tensors_and_is_built_again_for_other_functions(iron):
    run = iron.jit(is_placed=False)(iron.algorithms.transform)
    given, made = iron.arange(32, dtype=np.int32), iron.zeros(32, dtype=np.int32)
    for step in (1, 2):
        run(lambda x, step=step: x + step, given, made, tile_size=8)
        assert made.numpy().tolist() == list(range(step, 32 + step))


def test_annotations_may_be_strings(iron):
    names = {"In": iron.In, "CompileTime": iron.CompileTime}
    exec("def design(a: 'In', *, n: 'CompileTime[NotImported]'): pass", names)
    design = iron.jit(names["design"])
    assert (design.tensor_params, design.compile_params) == (["a"], ["n"])


def test_compiled_files_load_with_their_own_state(iron, design, tmp_path):
    kernel = served("utils").NPUKernel
    first = design.compile(tmp_path / "a.xclbin", tmp_path / "a.bin")
    assert [call(iron, kernel(*paths)) for paths in (first, design.compile(), first)] == [[101, 102]] * 2 + [
        [103, 104]
    ]


def test_a_loaded_design_reaches_as_far_as_the_tensors_that_it_is_given(iron, tmp_path):
    source = iron.ObjectFifo(ints(2))
    sink = source.cons().forward()

    def sequence(a, b, unused):
        source.prod().fill(a, sizes=[4], strides=[1])
        sink.cons().drain(b, sizes=[4], strides=[1], wait=True)

    runtime = iron.Runtime(sequence, [ints(2), ints(100), ints(100)])
    files = iron.jit(lambda: iron.Program(iron.get_current_device(), runtime).resolve_program()).compile()
    kernel = served("utils").NPUKernel(*files)
    assert call(iron, kernel, 4) == [100] * 4
    with pytest.raises(herdsim.ProgramError, match="of a, which has 3") as caught:
        call(iron, kernel, 3)
    assert caught.value.diagnostic.line == sequence.__code__.co_firstlineno + 1


def test_timers_give_simulated_time(session, iron, design):
    tensors = iron.zeros(2, dtype=np.int32), iron.zeros(2, dtype=np.int32)
    times = served("utils.benchmark").run_iters(design, *tensors, warmup=1, iters=2)
    latencies = [run["latency_us"] for run in session.runs.entries()]
    assert len(latencies) == 3
    assert (times.npu.avg_us, times.e2e.avg_us) == pytest.approx([np.mean(latencies[1:])] * 2, abs=1e-3)


@pytest.mark.parametrize(
    ("words", "does"), [("--emit-mlir", "prints"), ("--xclbin-path a --insts-path b", "writes"), ("", "runs")]
)
def test_the_shared_command_line_prints_compiles_or_runs(
    session, design, tmp_path, monkeypatch, capsys, words, does
):
    monkeypatch.chdir(tmp_path)
    parser, ran = argparse.ArgumentParser(), []
    served("utils.hostruntime.argparse").add_compile_args(parser, with_emit_mlir=True)
    options = parser.parse_args(words.split())
    served("utils.hostruntime.cli").run_design_cli(
        design, options, compile_kwargs={"n": 4}, run_and_verify=ran.append
    )
    done = {
        "prints": "aie.device(npu2_1col)" in capsys.readouterr().out,
        "writes": (tmp_path / "b").exists(),
        "runs": ran,
    }
    assert list(filter(done.get, done)) == [does]


@pytest.mark.parametrize(
    ("found", "tolerance", "verdicts"),
    [
        ([1, 2, 3], {}, []),
        ([1, 2, 3.5], {"atol": 0}, []),
        ([1, 2, 3.5], {}, ["error"]),
        ([1, 2, 4], {"atol": 0}, ["error"]),
        ([1, np.nan, 3], {}, ["error"]),
        ([1, np.nan, 3], {"atol": 0}, ["warning"]),
        ([np.inf, 9, 9], {"rtol": 0.01}, ["warning"]),
        ([9, np.nan, 3], {"atol": 0}, ["error"]),
    ],
)
def test_assert_pass_judges_as_iron_does_and_warns_of_what_it_skips(
    session, capsys, found, tolerance, verdicts
):
    try:
        served("utils.verify").assert_pass(np.float32(found), np.float32([1, 2, 3]), **tolerance)
    except SystemExit as stop:
        print(stop.code)
    assert capsys.readouterr().out == ("FAIL!\n" if "error" in verdicts else "PASS!\n")
    assert [(one.severity, one.code, one.file) for one in session.diagnostics] == [
        (verdict, "mismatch", __file__) for verdict in verdicts
    ]


def test_a_nan_that_the_reference_has_too_is_no_warning(session):
    served("utils.verify").assert_pass([1, np.nan, 3], [1, np.nan, 3], atol=0)
    assert session.diagnostics == []


def test_a_timing_only_run_checks_nothing_and_says_so(capsys):
    with iron_session(timing_only=True):
        served("utils.verify").assert_pass([0], [1])
    assert capsys.readouterr().out == "Timing only: the outputs were not checked.\n"


def test_tensors(iron):
    source = np.int16([[1, 2], [3, 4]])
    copy = iron.tensor(source, dtype=np.int16)
    copy.subview(4, (2,))[:] = 9
    assert (source.tolist(), np.asarray(copy).tolist()) == ([[1, 2], [3, 4]], [[1, 2], [9, 9]])
    assert (copy.shape, copy.dtype, copy.numel(), copy.to("cpu").device) == ((2, 2), np.int16, 4, "cpu")
    assert iron.zeros(2, 3).shape == iron.ones((2, 3)).shape == iron.arange(6, shape=(2, 3)).shape == (2, 3)
    rounded = iron.rand(4096, dtype=bfloat16, generator=np.random.default_rng(0)).numpy()
    assert (rounded.dtype, float(rounded.max())) == (bfloat16, 1 - 2**-8)
