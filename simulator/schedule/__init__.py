"""The model of a core, which costs loops of the IR and C++ kernels alike. docs/core-cycles.md gives the method.

operations --Graph--> instructions --Timetable--> the cycle of each --loop, straight--> Schedule
"""

from herdsim.simulator.schedule.graph import Graph
from herdsim.simulator.schedule.instructions import Origin
from herdsim.simulator.schedule.loops import Schedule, loop, straight
from herdsim.simulator.schedule.timetable import CALL_BYTES
from herdsim.simulator.schedule.values import Value

__all__ = ["CALL_BYTES", "Graph", "Origin", "Schedule", "Value", "loop", "straight"]
