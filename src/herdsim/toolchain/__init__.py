"""What `herdsim exec` puts in place of the toolchain and the NPU: a Python, Peano's tools and mlir-aie's folder."""
