// A released path, kept for the kernels that include it.
#include <hawkeye/scan/sm90/mainloop.h>
