// A released path, kept for the kernels that include it.
#include <hawkeye/attention/jobs.h>
