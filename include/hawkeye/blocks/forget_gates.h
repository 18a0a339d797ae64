// A released path, kept for the kernels that include it.
#include <hawkeye/attention/forget_gates.h>
