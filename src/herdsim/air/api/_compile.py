"""The half of a launch that runs it, through the backend."""

from __future__ import annotations

from typing import Any

import numpy as np

from herdsim.compiler.frontend import ambient
from herdsim.compiler.frontend.api.errors import WrongType, WrongValue, kind_of
from herdsim.compiler.frontend.api.launch import Launch
from herdsim.compiler.frontend.api.memory import Tensor
from herdsim.compiler.frontend.api.targets import Target
from herdsim.compiler.frontend.lacking import PublicObject
from herdsim.simulator.diagnostics import Related


class LaunchContext(Launch):
    """The tensors declared before it, and a body. `build` gives its module, `compile` a callable."""

    def _device(self, target: str) -> Target:
        """A device of the user's own may have more memory than the NPU that it is traced for."""
        session = ambient.current()
        traced, chosen = super()._device(target), session.device if session else None
        if chosen is None:
            return traced
        l2_bytes = chosen.memtile.memory_bytes * chosen.memtile_rows * chosen.columns
        return traced._replace(
            l1_bytes=None if chosen.core_tile.memory_bytes > (traced.l1_bytes or 0) else traced.l1_bytes,
            l2_bytes=None if l2_bytes > (traced.l2_bytes or 0) else traced.l2_bytes,
        )

    def compile(
        self, target: str | None = None, verbose: bool = False, output_format: str = "xclbin", **kwargs: Any
    ) -> CompiledKernel:
        """Build and compile the kernel. Other keywords are those of `XRTBackend`."""
        from herdsim.air.backend.xrt import XRTBackend

        module = self.build(target)
        # Upstream's defaults for a kernel that is compiled this way.
        options: dict[str, Any] = {
            "instance_name": self.name,
            "target_device": self.target,
            "omit_while_true_loop": False,
            "runtime_loop_tiling_sizes": [4, 4],
        }
        backend = XRTBackend(verbose=verbose, output_format=output_format, **options | kwargs)
        return CompiledKernel(self, backend, backend.compile(module))


def _check_argument(array: Any, tensor: Tensor) -> None:
    declared = [Related(tensor.location, f"`{tensor.name}` is declared here")]
    if tensor.is_scalar and isinstance(array, int | float | np.number):
        return
    if not isinstance(array, np.ndarray):
        message = f"the input `{tensor.name}` must be a NumPy array, not {kind_of(array)}"
        raise WrongType.here(message, related=declared)
    if array.shape != tensor.shape or array.dtype != tensor.dtype.np_dtype:
        raise WrongValue.here(
            f"the input `{tensor.name}` is {tensor.describe()}, "
            f"but is given {list(array.shape)} of {array.dtype}",
            "reshape or convert the array",
            related=declared,
        )


class CompiledKernel(PublicObject):
    """Call it with the inputs. It returns the output, or a tuple if there are several."""

    def __init__(self, launch_ctx: LaunchContext, backend: Any, compiled: Any) -> None:
        self.launch = launch_ctx
        self.backend = backend
        self.compiled = compiled
        self.search_space = launch_ctx.search_space

    def __call__(self, *args: Any) -> Any:
        inputs = self.launch.inputs
        if len(args) != len(inputs):
            raise WrongType.here(
                f"kernel {self.launch.name!r} takes ({', '.join(tensor.name for tensor in inputs)}), but is "
                f"given {len(args)} arrays",
                "pass only the inputs; outputs are returned",
            )
        for array, tensor in zip(args, inputs, strict=True):
            _check_argument(array, tensor)
        given, tensors = iter(args), self.launch.tensors
        arguments = [
            next(given) if t.inout or not t.is_output else np.zeros(t.shape, t.dtype.np_dtype)
            for t in tensors
        ]
        flat = self.backend.load(self.compiled)(*arguments)
        results = tuple(
            np.reshape(data, t.shape) for data, t in zip(flat, tensors, strict=True) if t.is_output
        )
        return results[0] if len(results) == 1 else results

    def unload(self) -> None:
        self.backend.unload()


def launch(
    grid: Any = None, name: str = "kernel", target: str | None = None, repeat: Any = None, attrs: Any = None
) -> LaunchContext:
    """Begin a kernel whose arguments are the tensors declared since the last one.

    With a `grid`, the body runs once for each of its points. `target` sizes the herds; by default it is the
    device being simulated. With `repeat` the launch runs that often, and its body may take the number of the repeat.
    `attrs` names unit attributes for the launch.
    """
    return LaunchContext(grid, name, target, repeat, attrs)


def compile(launch_ctx: LaunchContext, **kwargs: Any) -> CompiledKernel:
    """`launch_ctx.compile(...)`."""
    return launch_ctx.compile(**kwargs)
