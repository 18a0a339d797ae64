// A released path, kept for the kernels that include it.
#include <hawkeye/product/fp4.h>
