"""What a core's instructions cost. The figures for each architecture are in cores/*.toml."""

from dataclasses import field
from typing import Annotated, Any, Literal

from herdsim.simulator.device.tables import Bounds, Table

OpClass = Literal[
    "integer",
    "integer_multiply",
    "integer_divide",
    "float_add",
    "float_multiply",
    "f32_multiply",
    "float_divide",
    "convert",
    "shuffle",
    "tanh",
    "exp",
    "rsqrt",
    "library",
]
_Cycles = Annotated[float, Bounds(ge=0)]
_Rate = Annotated[float, Bounds(gt=0)]

_SCALAR: dict[OpClass, float] = {
    "integer": 1,
    "integer_multiply": 2,
    "integer_divide": 36,
    "float_add": 12,
    "float_multiply": 50,
    "f32_multiply": 50,
    "float_divide": 150,
    "convert": 2,
    "shuffle": 1,
    "tanh": 300,
    "exp": 200,
    "rsqrt": 100,
    "library": 300,
}
_VECTOR: dict[OpClass, float] = {
    "integer": 2,
    "integer_multiply": 6,
    "float_add": 5,
    "float_multiply": 4,
    "f32_multiply": 30,
    "convert": 2,
    "shuffle": 2,
}
AIR_RUNNER_OPS_PER_CYCLE = 8


class CoreCosts(Table):
    """A core's issue slots and latencies, in cycles. docs/core-cycles.md says how they add up.

    `scalar` and `vector` give the latency of each class of op. A class that `vector` lacks is done lane by
    lane. `macs` is the matrix unit's peak for each operand type. If `ops_per_cycle` is given, a linalg op
    costs only its arithmetic, at the rate for its name and first operand's type, as in air-runner.
    """

    vector_bytes: _Rate = 64
    float_lanes: _Rate = 16
    port_bytes: _Rate = 32
    load_ports: _Rate = 2
    store_ports: _Rate = 1
    load_cycles: _Cycles = 7
    store_cycles: _Cycles = 1
    pipeline_cycles: _Cycles = 8
    trip_cycles: _Cycles = 1
    loop_cycles: _Cycles = 6
    branch_cycles: _Cycles = 6
    call_cycles: _Cycles = 30
    accumulator_read_cycles: _Cycles = 0
    vector_register_bytes: _Rate = 768
    accumulator_bytes: _Rate = 1152
    program_bytes: _Rate = 16384
    scalar: dict[OpClass, _Cycles] = field(default_factory=_SCALAR.copy)
    vector: dict[OpClass, _Cycles] = field(default_factory=_VECTOR.copy)
    macs: dict[str, _Rate] = field(default_factory=dict)
    matrix_efficiency: _Rate = 1
    ops_per_cycle: dict[str, dict[str, _Rate]] | None = None

    def __post_init__(self) -> None:
        if missing := [name for name in _SCALAR if name not in self.scalar]:
            raise ValueError(f"scalar lacks {', '.join(missing)}")


def core_costs_from_arch(kernels: dict[str, Any]) -> CoreCosts:
    """The costs for the `kernels` of an air-runner `arch.json`. Raises ValueError if they make no sense."""

    def rate(op: str, dtype: str, entry: dict[str, Any]) -> float:
        ops = entry.get("ops_per_core_per_cycle", 2 * entry.get("macs_per_core_per_cycle", 0))
        efficiency = entry.get("efficiency", 1)
        if not all(isinstance(number, int | float) and 0 < number < 1e12 for number in (ops, efficiency)):
            needs = "a positive ops_per_core_per_cycle or macs_per_core_per_cycle, and a positive efficiency"
            raise ValueError(f"{op} on {dtype} needs {needs}")
        return ops * efficiency

    rates = {
        op: {dtype: rate(op, dtype, entry) for dtype, entry in kernel["datatypes"].items()}
        for op, kernel in kernels.items()
    }
    return CoreCosts(ops_per_cycle=rates)
