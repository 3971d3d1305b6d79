"""IRON and the Python builders of the `aie` dialects, on herdsim's IR. `herdsim.aie` gives them their usual names.

`dialect` builds one op for each call. The classes beside it, such as `ObjectFifo` and `Worker`, only describe a
design, and `Program` turns them into those ops. Nothing here places a tile or counts a buffer: the lowering does.
"""
