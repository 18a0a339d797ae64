// A released path, kept for the kernels that include it.
#include <hawkeye/rows/sm90/softmax_cluster.h>
