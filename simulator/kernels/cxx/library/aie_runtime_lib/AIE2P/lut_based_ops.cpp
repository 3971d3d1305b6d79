// Nothing is left to define: our lut_based_ops.h carries its own tables.
