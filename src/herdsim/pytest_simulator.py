"""Runs each test in a session of its own, and turns what the simulator finds into the test's outcome."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click
import pluggy
import pytest

from herdsim import launcher
from herdsim.cli.console import render
from herdsim.session import Session
from herdsim.simulator.device.load import PRESETS, load_device
from herdsim.simulator.diagnostics import Diagnostic, HerdsimError, error
from herdsim.simulator.kernels import registry_scope
from herdsim.simulator.report.result import Result

_MARKER_TYPES: dict[str, Any] = {
    "max_cycles": int | float | None,
    "device": str | os.PathLike,
    "timing_only": bool,
    "strict": bool,
    "expect": str,
}


def _explain(diagnostics: Iterable[Diagnostic]) -> str:
    return click.unstyle("\n".join(map(render, diagnostics)))


def _wrapper(hook: Callable[..., Generator[None, Any, Any]]) -> Any:
    """Mark a hook as a wrapper. pytest 7 may come with a pluggy before 1.2, which has only an older kind."""
    if "wrapper" in inspect.signature(pluggy.HookimplMarker.__call__).parameters:
        return pytest.hookimpl(wrapper=True)(hook)

    @functools.wraps(hook)
    def older_kind(*arguments: Any) -> Generator[None, Any, None]:
        steps = hook(*arguments)
        next(steps)
        outcome = yield
        try:
            steps.throw(outcome.excinfo[1]) if outcome.excinfo else steps.send(outcome.get_result())
        except StopIteration as stop:
            outcome.force_result(stop.value)
        except BaseException:
            outcome._excinfo = (
                sys.exc_info()
            )  # Raising would skip the outer wrappers, such as pytest's capture.

    vars(older_kind)["__signature__"] = inspect.signature(hook)
    return pytest.hookimpl(hookwrapper=True)(older_kind)


class _SessionOpener:
    """As a plain hook, this comes after skip markers are judged and before fixtures are set up."""

    def __init__(self, open_session: Callable[[pytest.Item], None]) -> None:
        self._open_session = open_session

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._open_session(item)


class Simulator:
    """The plugin behind --herdsim. `session` is the running test's, and between tests the one for collection."""

    def __init__(self, config: pytest.Config, options: Any) -> None:
        self._root = config.rootpath
        self._marked: dict[str, Any] = {}
        self._reported: set[Diagnostic] = set()
        self._faults_of_phase: list[Diagnostic] = []
        self._test = ExitStack()
        self._cycles: list[int] = []
        self._results: list[Result] | None = None
        self._summaries: list[tuple[str, dict[str, Any]]] = []
        if (options.herdsim_max_cycles or 0) < 0:
            raise pytest.UsageError("--herdsim-max-cycles cannot be negative")
        whole_run = ExitStack()
        config.add_cleanup(whole_run.close)
        try:
            self._settings: dict[str, Any] = {
                "device": None if options.herdsim_device is None else load_device(options.herdsim_device),
                "timing_only": bool(options.herdsim_timing_only),
                "strict": bool(options.herdsim_strict),
                "max_cycles": options.herdsim_max_cycles,
            }
            self.session = self._outer = whole_run.enter_context(Session(**self._settings).opened())
            whole_run.enter_context(registry_scope())
            for path in options.herdsim_kernels or ():
                launcher.declare_kernels(self.session, path)
        except HerdsimError as problem:
            raise pytest.UsageError(_explain(problem.diagnostics)) from None
        if faults := self._new_faults():
            raise pytest.UsageError(_explain(faults))
        config.pluginmanager.register(_SessionOpener(self._open_session))

    def _new_faults(self) -> list[Diagnostic]:
        failing = ("error", "warning") if self.session.strict else ("error",)
        faults = [
            diagnostic
            for diagnostic in self.session.diagnostics
            if diagnostic.severity in failing and diagnostic.code != self._marked.get("expect")
            if diagnostic not in self._reported
        ]
        self._reported.update(faults)
        self._faults_of_phase += faults
        return faults

    @contextmanager
    def _failing_on_faults(self) -> Iterator[None]:
        """A fault fails the test even if the test ignores what `run_test` returns, or catches the error."""
        self._faults_of_phase = []
        try:
            yield
        except HerdsimError as problem:
            self.session.record(*problem.diagnostics)
            if not (faults := self._new_faults()):
                raise
            raise pytest.fail.Exception(_explain(faults), pytrace=False) from None
        if faults := self._new_faults():
            pytest.fail(_explain(faults), pytrace=False)

    def _open_session(self, item: pytest.Item) -> None:
        marked: dict[str, Any] = {}
        for marker in item.iter_markers("herdsim"):
            if marker.args:
                raise error("input", "the herdsim marker takes only keywords", hint="write max_cycles=N")
            marked = {**marker.kwargs, **marked}  # The closest comes first, and wins.
        for name, value in marked.items():
            if not isinstance(value, _MARKER_TYPES.get(name, ())):
                hint = f"it takes {', '.join(_MARKER_TYPES)}"
                raise error("input", f"the herdsim marker cannot take {name}={value!r}", hint=hint)
        settings = self._settings | {name: value for name, value in marked.items() if name != "expect"}
        if (device := marked.get("device")) is not None:
            settings["device"] = load_device(device if device in PRESETS else self._root / device)
        session = Session(**settings, on_result=self._note_result)
        self.session, self._marked = self._test.enter_context(session.opened()), marked
        self._results = [] if "herdsim_results" in getattr(item, "fixturenames", ()) else None

    def _note_result(self, result: Result) -> None:
        self._cycles.append(result.cycles)
        if self._results is not None:
            self._results.append(result)

    def results(self) -> list[Result]:
        """The running test's results. They hold their data, so they are kept only for a test that asks."""
        if self._results is None:
            self._results = list(self.session.runs.latest)
        return self._results

    @_wrapper
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module may run a program as it is imported."""
        report = yield
        if (faults := self._new_faults()) and not report.failed:
            report.outcome, report.longrepr, report.result = "failed", _explain(faults), []
        self._outer.diagnostics.clear()
        self._reported.clear()
        return report

    @_wrapper
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        try:
            with self._test:
                return (yield)
        finally:
            self.session, self._marked, self._cycles, self._results = self._outer, {}, [], None
            self._outer.diagnostics.clear()
            self._reported.clear()

    @_wrapper
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._failing_on_faults():
            return (yield)

    @_wrapper
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        expected = self._marked.get("expect")
        with self._failing_on_faults():
            try:
                yield
            except HerdsimError as problem:
                if problem.diagnostic.code != expected:
                    raise
                self.session.record(*problem.diagnostics)
        if expected and all(diagnostic.code != expected for diagnostic in self.session.diagnostics):
            pytest.fail(f"the test expects {expected}, which the simulator did not report", pytrace=False)
        if self._marked.get("max_cycles") is not None and not self.session.runs and not expected:
            pytest.fail("the test has a cycle budget, and ran no program on the simulator", pytrace=False)

    @_wrapper
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            with self._failing_on_faults():
                return (yield)
        finally:
            if self._cycles:
                item.user_properties.append(("herdsim_cycles", sum(self._cycles)))

    @_wrapper
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if report.failed:
            # The test's own assertion, or unittest's, may have failed first.
            self._new_faults()
            text = _explain(self._faults_of_phase)
            if text not in report.longreprtext and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection("herdsim", text)
        elif report.skipped and hasattr(report, "wasxfail"):
            self._new_faults()
        # The summary travels on the report, which is all that pytest-xdist sends back.
        if report.when == "teardown" and self._cycles:
            unseen = [entry for entry in self.session.diagnostics if entry not in self._reported]
            warned = [d for d in unseen if d.severity == "warning" and d.code != self._marked.get("expect")]
            report.herdsim = {
                "cycles": self._cycles,
                "timing_only": self.session.timing_only,
                "warnings": [click.unstyle(render(warning, brief=True)) for warning in warned],
            }
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if summary := getattr(report, "herdsim", None):
            self._summaries.append((report.nodeid, summary))

    def pytest_report_header(self) -> str:
        return f"herdsim: simulating {self._outer.device_for().name}; no NPU is used"

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        terminalreporter.section("herdsim")
        for test, summary in self._summaries:
            if config.getoption("verbose") > 0:
                terminalreporter.line(f"{test}: {' + '.join(f'{n:,}' for n in summary['cycles'])} cycles")
            for warning in summary["warnings"]:
                terminalreporter.line(f"{test}: {warning}", yellow=True)
        count = len(self._summaries)
        terminalreporter.line(f"{count} test{'s' * (count != 1)} ran a program on the simulator")
        if unchecked := sum(summary["timing_only"] for _, summary in self._summaries):
            terminalreporter.line(f"timing only: the outputs of {unchecked} were not checked", yellow=True)
