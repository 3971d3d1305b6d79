#include <aie_kernels/shared/zero.h>
