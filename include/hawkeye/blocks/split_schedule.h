// A released path, kept for the kernels that include it.
#include <hawkeye/pipeline/split_schedule.h>
