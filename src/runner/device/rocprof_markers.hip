// The counters library for HIP. rocprofv3 reads the counters from outside the process, for every
// launch, so this only makes the call once and marks which launches are its own.
#include <hip/hip_runtime.h>

#include "counters.h"

extern "C" __global__ void hawkeye_profile_marker() {}

namespace {

hipError_t mark() {
  hawkeye_profile_marker<<<1, 1>>>();
  return hipDeviceSynchronize();
}

}  // namespace

const char* hk_counters_prepare(const char* const* /*names*/, int /*count*/) { return nullptr; }

const char* hk_counters_collect(const CounterCallbacks* callbacks) {
  callbacks->chill(callbacks->context);
  hipError_t error = mark();
  if (error == hipSuccess) {
    callbacks->call(callbacks->context);
    error = mark();
  }
  return error == hipSuccess ? nullptr : hipGetErrorString(error);
}
