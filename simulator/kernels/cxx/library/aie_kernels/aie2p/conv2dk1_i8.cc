#include <aie_kernels/aie2/conv2dk1_i8.cc>
