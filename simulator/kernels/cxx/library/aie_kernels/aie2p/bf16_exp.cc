#include <aie_kernels/shared/bf16_exp.h>
