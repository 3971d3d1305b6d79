#include <aie_kernels/shared/silu.h>
