"""The options of `pytest --herdsim`.

Every pytest in the environment imports this in every run. So it uses only what all versions of pytest have,
and loads the rest of herdsim only when asked.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from herdsim.simulator.report.result import Result

_OPTIONS: dict[str, dict[str, Any]] = {
    "": {
        "action": "store_true",
        "help": "run MLIR-AIR programs on the simulator; each option below implies it",
    },
    "-device": {"metavar": "X", "help": "a preset, a device TOML or an air-runner arch.json (default: npu2)"},
    "-timing-only": {"action": "store_true", "help": "skip the data, so that no outputs are checked"},
    "-strict": {"action": "store_true", "help": "the simulator's warnings fail a test"},
    "-max-cycles": {"type": int, "metavar": "N", "help": "a run of more cycles fails its test"},
    "-kernels": {
        "action": "append",
        "metavar": "FILE",
        "help": "external kernels: a C++ source with its flags, an object file, or Python stand-ins",
    },
}
_SIMULATOR = "herdsim-simulator"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("herdsim", "MLIR-AIR tests without an NPU")
    for suffix, settings in _OPTIONS.items():
        group.addoption(f"--herdsim{suffix}", default=None, **settings)


def _start(config: pytest.Config, options: Any) -> None:
    asked = any(
        getattr(options, f"herdsim{suffix}".replace("-", "_"), None) is not None for suffix in _OPTIONS
    )
    if asked and not config.pluginmanager.has_plugin(_SIMULATOR):
        if not hasattr(pytest, "version_tuple"):
            raise pytest.UsageError(f"--herdsim needs pytest 7 or later, and this is {pytest.__version__}")
        from herdsim.pytest_simulator import Simulator

        config.pluginmanager.register(Simulator(config, options), _SIMULATOR)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may import `air`, and it is loaded before pytest is configured.
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    marker = "herdsim(max_cycles, device, timing_only, strict, expect): how this test runs under --herdsim"
    config.addinivalue_line("markers", marker)
    _start(config, config.option)


@pytest.fixture
def herdsim_results(request: pytest.FixtureRequest) -> list[Result]:
    """The Result of each of this test's runs so far. Without --herdsim the test is skipped."""
    simulator = request.config.pluginmanager.get_plugin(_SIMULATOR)
    if simulator is None:
        pytest.skip("needs --herdsim")
    results: list[Result] = simulator.results()
    return results
