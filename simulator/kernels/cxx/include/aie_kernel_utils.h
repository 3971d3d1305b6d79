// mlir-aie's loop hints.
#pragma once

#include "herdsim/loop_hints.h"
