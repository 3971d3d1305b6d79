"""Says which entries of the core's cost table the cycles of a piece of code mostly rest on."""

from herdsim.simulator.compute.costs import Cost, Prices
from herdsim.simulator.device.core import CoreCosts, OpClass
from herdsim.simulator.program.code import Block, Code, ValueType

_LOOPS = ("for", "while")


class _Recorder(Prices):
    def __init__(self, code: Code, core: CoreCosts) -> None:
        super().__init__(code, core)
        self.used: set[str] = set()

    def _operation(self, name: OpClass, type: ValueType, conversions: int) -> Cost:
        native = type.kind == "vector" and name in self.core.vector
        self.used.add(f"core.{'vector' if native else 'scalar'}.{name}")
        if native and conversions:
            self.used.add("core.vector.convert")
        return super()._operation(name, type, conversions)

    def _matrix(self, dtype: str, macs: int) -> float:
        self.used.add("core.matrix_efficiency")
        return super()._matrix(dtype, macs)


def op_costs(code: Code, core: CoreCosts) -> set[str]:
    """The fields, named with dots, that price the code's innermost loops and its whole-buffer products."""
    recorder = _Recorder(code, core)
    for instruction in code.block.walk():
        if instruction.opcode == "matmul":
            recorder.used.add("core.matrix_efficiency")
        inside = [inner for block in instruction.blocks for inner in block.walk()]
        if instruction.opcode in _LOOPS and not any(inner.opcode in (*_LOOPS, "call") for inner in inside):
            recorder.used.add("core.trip_cycles")
            blocks: list[Block] = [block for owner in (instruction, *inside) for block in owner.blocks]
            for block in blocks:
                recorder.block(block, in_loop=block in instruction.blocks)
    return recorder.used
