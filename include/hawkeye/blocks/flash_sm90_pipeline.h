// A released path, kept for the kernels that include it.
#include <hawkeye/blocks/flash_sm90.h>
