// A released path, kept for the kernels that include it.
#include <hawkeye/product/gfx950/mainloop.h>
