// A released path, kept for the kernels that include it.
#include <hawkeye/product/sm100/mainloop.h>
