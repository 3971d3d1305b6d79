#include <aie_kernels/shared/mm.h>
