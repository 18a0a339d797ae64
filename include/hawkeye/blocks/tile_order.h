// A released path, kept for the kernels that include it.
#include <hawkeye/pipeline/tile_order.h>
