"""XRT's extensions, which a host uses with an ELF."""

from __future__ import annotations

from herdsim.air._exports import publish
from herdsim.compiler.frontend.builders.errors import expect
from herdsim.pyxrt import buffers, runs
from herdsim.pyxrt.designs import hw_context, module
from herdsim.pyxrt.devices import device

__all__ = ["bo", "kernel"]


class bo(buffers.bo):
    """A buffer that needs no flags and no group."""

    def __init__(self, owner: device | hw_context, size: int) -> None:
        super().__init__(owner, size)


class kernel(runs.kernel):
    """`kernel(context, name)`, or `kernel(context, module, name)` where the module has the instructions."""

    def __init__(self, context: hw_context, name_or_module: str | module, name: str | None = None) -> None:
        if name is None:
            super().__init__(context, expect(name_or_module, str, "the name of a kernel"))
        else:
            super().__init__(context, name)
            self._sequence = expect(name_or_module, module, "what holds the instructions")._artifact


__getattr__ = publish(globals())
