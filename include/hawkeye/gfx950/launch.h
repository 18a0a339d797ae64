// Launching a kernel from hawkeye_run, and sizing its grid.
#ifndef HAWKEYE_GFX950_LAUNCH_H
#define HAWKEYE_GFX950_LAUNCH_H

#include <hawkeye/kernel.h>
#include <hip/hip_runtime.h>

namespace hawkeye {

template <typename T, typename U>
__host__ __device__ constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

/// There is no dynamic shared memory here: a `__shared__` variable may take all 160 KB of LDS.
struct LaunchShape {
  dim3 grid;
  dim3 block;
};

/// Launches on the call's stream, and returns what hawkeye_run should.
template <typename... Parameters, typename... Arguments>
int launch(void (*kernel)(Parameters...), const LaunchShape& shape, const hawkeye_call* call,
           const Arguments&... arguments) {
  static_cast<void>(hipGetLastError());  // An earlier error is not this launch's.
  hipLaunchKernelGGL(kernel, shape.grid, shape.block, 0, static_cast<hipStream_t>(call->stream),
                     arguments...);
  return hipGetLastError();
}

/// How many blocks of this shape run at once: the grid of a persistent kernel. `shape.grid` is
/// ignored.
template <typename Kernel>
int resident_blocks(Kernel kernel, const LaunchShape& shape) {
  const int threads = static_cast<int>(shape.block.x * shape.block.y * shape.block.z);
  int device = 0, units = 0, per_unit = 0;
  const bool known =
      hipGetDevice(&device) == hipSuccess &&
      hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device) == hipSuccess &&
      hipOccupancyMaxActiveBlocksPerMultiprocessor(&per_unit, kernel, threads, 0) == hipSuccess;
  return known ? units * per_unit : 0;
}

}  // namespace hawkeye

#endif
