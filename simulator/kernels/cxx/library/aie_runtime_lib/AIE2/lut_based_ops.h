#include <herdsim/table_functions.h>
