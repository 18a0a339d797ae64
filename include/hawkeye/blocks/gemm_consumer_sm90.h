// A released path, kept for the kernels that include it.
#include <hawkeye/blocks/gemm_sm90.h>
