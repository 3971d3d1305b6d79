#include <aie_kernels/shared/softmax.h>
