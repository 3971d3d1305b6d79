// Kernels in this folder include the hints from here.
#pragma once

#include <herdsim/loop_hints.h>
