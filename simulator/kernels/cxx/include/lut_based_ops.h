// mlir-aie's table-driven exp, reciprocal and tanh.
#include "herdsim/table_functions.h"
