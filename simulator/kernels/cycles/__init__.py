"""The cycles of a C++ kernel, from a schedule of its code. docs/core-cycles.md gives the method.

    clang's IR --stubs--> the API as instructions --clang -O2--> listing --outlining--> outline --pricing--> cycles

The first steps run when a kernel is built. A Program carries the outline, which is plain data.
"""
