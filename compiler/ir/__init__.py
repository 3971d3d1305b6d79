"""The IR: types, attributes, affine maps, ops, the printer and the verifier."""
