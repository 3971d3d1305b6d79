"""MLIR's Python builders, on herdsim's IR. `herdsim.air` gives them their usual names.

Types, attributes, values and blocks are thin views that hold the IR object as `.ir`.
Ops and modules hold it as `.op`.
"""
