// Part of aie.hpp here.
#pragma once

#include "aie.hpp"
