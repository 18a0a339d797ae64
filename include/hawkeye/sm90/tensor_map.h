// Host side of TMA: describing a tensor and the box that one copy moves. Also valid on Blackwell.
#ifndef HAWKEYE_SM90_TENSOR_MAP_H
#define HAWKEYE_SM90_TENSOR_MAP_H

#include <cuda.h>
#include <cuda_runtime.h>
#include <hawkeye/cuda/shared.h>

namespace hawkeye {

/// Finds a driver function through the runtime, so that libcuda is not linked. Null if absent.
template <typename Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  return reinterpret_cast<Function*>(function);
}

/// Axes go innermost first, as do the coordinates of a copy. A row-major BF16 [M, K] in 64x64
/// boxes:
///   TensorLayout<2>{.data = a, .element_bytes = 2, .sizes = {K, M}, .box = {64, 64}}
/// Loads fill what is out of bounds with zeros, negative coordinates included; stores skip it.
template <int kRank>
struct TensorLayout {
  const void* data;   ///< Aligned to 16 bytes.
  int element_bytes;  ///< 1, 2 or 4.
  int64_t sizes[kRank];
  int box[kRank];  ///< Each at most 256. When swizzled, box[0] spans one panel's width.
  Swizzle swizzle = Swizzle::k128B;
  /// In elements, each a multiple of 16 bytes; 0 means dense. strides[0] is always 1.
  int64_t strides[kRank] = {};
};

/// False if the driver refuses the layout. Pass the map to the kernel by value, as (part of) a
/// `const __grid_constant__` parameter.
template <int kRank>
[[nodiscard]] bool encode_tensor_map(CUtensorMap& map, const TensorLayout<kRank>& layout) {
  const auto encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  cuuint64_t sizes[kRank], byte_strides[kRank];
  cuuint32_t box[kRank], steps[kRank];
  for (int axis = 0; axis < kRank; ++axis) {
    sizes[axis] = layout.sizes[axis];
    box[axis] = layout.box[axis];
    steps[axis] = 1;
    const cuuint64_t dense = axis ? byte_strides[axis - 1] * sizes[axis - 1] : layout.element_bytes;
    byte_strides[axis] = layout.strides[axis] ? layout.strides[axis] * layout.element_bytes : dense;
  }
  const auto type = layout.element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : layout.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16
                                                : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const auto swizzle = layout.swizzle == Swizzle::k128B  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : layout.swizzle == Swizzle::k64B ? CU_TENSOR_MAP_SWIZZLE_64B
                       : layout.swizzle == Swizzle::k32B ? CU_TENSOR_MAP_SWIZZLE_32B
                                                         : CU_TENSOR_MAP_SWIZZLE_NONE;
  return encode != nullptr &&
         encode(&map, type, kRank, const_cast<void*>(layout.data), sizes, byte_strides + 1, box,
                steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace hawkeye

#endif
