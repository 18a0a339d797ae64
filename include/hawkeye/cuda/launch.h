// Launching a kernel from hawkeye_run, and sizing its grid.
#ifndef HAWKEYE_CUDA_LAUNCH_H
#define HAWKEYE_CUDA_LAUNCH_H

#include <cuda_runtime.h>
#include <hawkeye/kernel.h>

namespace hawkeye {

template <typename T, typename U>
__host__ __device__ constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

inline int sm_count() {
  int device = 0, count = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

/// The fewest workers that finish `tiles` in as few rounds as all of them would.
inline int fewest_workers(int tiles, int available) {
  return ceil_div(tiles, ceil_div(tiles, available));
}

struct LaunchShape {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;  ///< Dynamic shared memory.
  unsigned cluster = 1;     ///< Blocks per cluster, along x; it divides grid.x. Needs sm_90.
  /// May start before the previous kernel ends; see grid_dependency_wait. Needs sm_90.
  bool overlap_previous = false;
};

namespace detail {

/// Raises the kernel's limits to fit `shape`. The result points into `attributes`.
template <typename Kernel>
cudaLaunchConfig_t configure(Kernel kernel, const LaunchShape& shape,
                             cudaLaunchAttribute (&attributes)[2]) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                       static_cast<int>(shape.shared_bytes));
  if (shape.cluster > 8) {
    cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
  }
  unsigned count = 0;
  if (shape.cluster > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {shape.cluster, 1, 1};
  }
  if (shape.overlap_previous) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  return {shape.grid, shape.block, shape.shared_bytes, nullptr, attributes, count};
}

}  // namespace detail

/// Launches on the call's stream, and returns what hawkeye_run should:
///   return launch(kernel, {.grid = tiles, .block = 384, .shared_bytes = sizeof(Shared)}, call, x);
template <typename... Parameters, typename... Arguments>
int launch(void (*kernel)(Parameters...), const LaunchShape& shape, const hawkeye_call* call,
           const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2];
  cudaLaunchConfig_t config = detail::configure(kernel, shape, attributes);
  config.stream = static_cast<cudaStream_t>(call->stream);
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// How many blocks of this shape run at once: the grid of a persistent kernel. Clusters do not span
/// GPCs, so large ones leave some SMs out. `shape.grid` is ignored.
template <typename Kernel>
int resident_blocks(Kernel kernel, LaunchShape shape) {
  shape.grid = shape.cluster;
  shape.overlap_previous = false;
  cudaLaunchAttribute attributes[2];
  const cudaLaunchConfig_t config = detail::configure(kernel, shape, attributes);
  int count = 0;
  if (shape.cluster > 1) {
    cudaOccupancyMaxActiveClusters(&count, kernel, &config);
    return count * static_cast<int>(shape.cluster);
  }
  const int threads = static_cast<int>(shape.block.x * shape.block.y * shape.block.z);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads, shape.shared_bytes);
  return count * sm_count();
}

}  // namespace hawkeye

#endif
