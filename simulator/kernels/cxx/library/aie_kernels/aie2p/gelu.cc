#include <aie_kernels/shared/gelu.h>
