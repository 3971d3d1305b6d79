#include <herdsim/vector_math.h>
