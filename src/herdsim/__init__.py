"""Run MLIR-AIR programs without an NPU. docs/api.md describes the names here; everything else is private.

PYTEST_DONT_REWRITE keeps pytest, which loads our plugin, from warning when herdsim was imported before it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported when it is first used, so that the command starts quickly.
_HOMES = {
    "advice": "advise",
    "air_names": "serving_air",
    "api": "compile run run_pass",
    "debugging": "explain watch",
    "dma_cost": "dma",
    "simulator.kernels": "kernel kernel_source",
    "simulator.device.load": "load_device",
    "simulator.diagnostics": "Diagnostic HerdsimError ProgramError DeadlockError FitError InputError UnsupportedError",
    "simulator.program.model": "Program",
    "simulator.program.storage": "load_program",
    "simulator.report.compare": "compare",
    "simulator.report.plot": "plot",
    "simulator.report.result": "Result",
}
_MODULE_OF = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULE_OF)

if TYPE_CHECKING:
    from herdsim.advice import advise as advise
    from herdsim.air_names import serving_air as serving_air
    from herdsim.api import compile as compile
    from herdsim.api import run as run
    from herdsim.api import run_pass as run_pass
    from herdsim.debugging import explain as explain
    from herdsim.debugging import watch as watch
    from herdsim.dma_cost import dma as dma
    from herdsim.simulator.device.load import load_device as load_device
    from herdsim.simulator.diagnostics import DeadlockError as DeadlockError
    from herdsim.simulator.diagnostics import Diagnostic as Diagnostic
    from herdsim.simulator.diagnostics import FitError as FitError
    from herdsim.simulator.diagnostics import HerdsimError as HerdsimError
    from herdsim.simulator.diagnostics import InputError as InputError
    from herdsim.simulator.diagnostics import ProgramError as ProgramError
    from herdsim.simulator.diagnostics import UnsupportedError as UnsupportedError
    from herdsim.simulator.kernels import kernel as kernel
    from herdsim.simulator.kernels import kernel_source as kernel_source
    from herdsim.simulator.program.model import Program as Program
    from herdsim.simulator.program.storage import load_program as load_program
    from herdsim.simulator.report.compare import compare as compare
    from herdsim.simulator.report.plot import plot as plot
    from herdsim.simulator.report.result import Result as Result


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'herdsim' has no attribute {name!r}")
    return getattr(import_module(f"herdsim.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
