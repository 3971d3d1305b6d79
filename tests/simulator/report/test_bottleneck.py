import pytest

from herdsim.simulator.report.bottleneck import name_bottleneck
from herdsim.simulator.report.timeline import Activity


@pytest.mark.parametrize(
    ("kind", "dram_cycles", "blamed"),
    [
        ("core", 62, "Compute"),
        ("core", 75, "DRAM"),
        ("channel", 62, "DRAM"),
        ("channel", 30, "A DMA channel"),
    ],
)
def test_dram_is_blamed_before_a_busier_channel_but_not_before_a_busier_core(kind, dram_cycles, blamed):
    track = Activity(**dict.fromkeys(Activity._fields, 0) | {"kind": kind, "busy_cycles": 68})
    assert name_bottleneck([track], {"read": dram_cycles}, 100, {}).startswith(f"{blamed} is the bottleneck")
