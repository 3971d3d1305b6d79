#include <aie_kernels/shared/swiglu.h>
