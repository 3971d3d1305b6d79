// The intrinsics, which every kernel has already.
#pragma once

#include "../herdsim/prelude.h"
