"""An AIR design and an IRON design with the same transfers and the same core code take the same cycles.

They differ only in locks: an AIR core pays for one with each object, and an IRON core for two. That is two more in each
trip, less the release that nothing waits for. With a second buffer, the transfers hide all but the first.
"""

import numpy as np
import pytest

import herdsim
from herdsim.simulator.device.load import with_fields
from support.iron import ints, iron_session, one_worker

TILE = 1024
AIR = """
air.channel @up [1]
air.channel @down [1]
func.func @main(%a: HOST, %b: HOST) {
  air.launch () in () args(%source=%a, %sink=%b) : HOST, HOST {
    air.channel.put @up[] (%source[] [] []) : (HOST)
    air.channel.get @down[] (%sink[] [] []) : (HOST)
    air.segment {
      %one = arith.constant 1 : index
      air.herd tile (%x, %y) in (%width=%one, %height=%one) {
        %first = arith.constant 0 : index
        %step = arith.constant 1 : index
        %trips = arith.constant TRIPS : index
        scf.for %i = %first to %trips step %step {
          %given = memref.alloc() : LOCAL
          %made = memref.alloc() : LOCAL
          air.channel.get @up[] (%given[] [] []) : (LOCAL)
          memref.copy %given, %made : LOCAL to LOCAL
          air.channel.put @down[] (%made[] [] []) : (LOCAL)
          memref.dealloc %given : LOCAL
          memref.dealloc %made : LOCAL
        }
      }
    }
  }
  return
}
"""


def copy(given, made):
    made[:] = given


@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize(("depth", "trips", "more_locks"), [(2, 2, 1), (2, 16, 1), (1, 1, 1), (1, 16, 31)])
def test_only_locks_tell_the_two_apart(device, depth, trips, more_locks):
    text = AIR.replace("HOST", f"memref<{TILE * trips}xi32>").replace("LOCAL", f"memref<{TILE}xi32, 2>")
    data = np.arange(TILE * trips, dtype=np.int32)
    # A slow controller would hide the first locks, and a slow channel is rounded once for each put.
    quick = with_fields(
        herdsim.load_device(device), {"control.patch_cycles": 0, "dram.channel_efficiency": 1}
    )
    without = ["double-buffer"] * (depth == 1)
    with iron_session(device):
        air = herdsim.compile(text.replace("TRIPS", str(trips)), device=quick, without=without)
        design = one_worker(copy, ints(TILE), ints(TILE), size=ints(data.size), depth=depth)
        iron = herdsim.compile(design, device=quick)
        of_air, of_iron = herdsim.run(air, data), herdsim.run(iron, data)
    assert of_iron.arguments[1].tolist() == of_air.arguments[1].tolist() == data.tolist()
    assert of_iron.bytes_moved == of_air.bytes_moved
    assert of_iron.cycles == of_air.cycles + more_locks * air.device.streams.lock_cycles
