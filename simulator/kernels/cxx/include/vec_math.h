// mlir-aie's vector functions of bfloat16.
#include "herdsim/vector_math.h"
