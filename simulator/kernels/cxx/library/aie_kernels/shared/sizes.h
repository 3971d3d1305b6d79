// The sizes of a matrix kernel that is built without -DDIM_M, -DDIM_K or -DDIM_N.
#pragma once

#ifndef DIM_M
#define DIM_M 64
#endif
#ifndef DIM_K
#define DIM_K 64
#endif
#ifndef DIM_N
#define DIM_N 64
#endif
