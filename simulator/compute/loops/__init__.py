"""The whole-loop evaluator."""

from herdsim.simulator.compute.interpreter import Interpreter as WholeLoopInterpreter

__all__ = ["WholeLoopInterpreter"]
