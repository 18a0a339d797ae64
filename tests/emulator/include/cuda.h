// The driver's tensor maps, for the emulator.
#pragma once

#include <stdint.h>

using cuuint32_t = uint32_t;
using cuuint64_t = uint64_t;

// The values are the bytes of an element, and of a swizzled row.
enum {
  CU_TENSOR_MAP_DATA_TYPE_UINT8 = 1,
  CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 = 2,
  CU_TENSOR_MAP_DATA_TYPE_FLOAT32 = 4,
};
enum {
  CU_TENSOR_MAP_SWIZZLE_NONE = 16,
  CU_TENSOR_MAP_SWIZZLE_32B = 32,
  CU_TENSOR_MAP_SWIZZLE_64B = 64,
  CU_TENSOR_MAP_SWIZZLE_128B = 128,
};
enum {
  CU_TENSOR_MAP_INTERLEAVE_NONE,
  CU_TENSOR_MAP_L2_PROMOTION_NONE,
  CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
  CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
};
enum CUresult { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE };

struct alignas(64) CUtensorMap {
  unsigned char* data;
  uint64_t sizes[5], strides[5];
  uint32_t box[5], rank, swizzle_bytes;
};

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, uint32_t element_bytes, uint32_t rank, void* data,
                                const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                                const uint32_t* steps, int interleave, uint32_t swizzle_bytes,
                                int promotion, int fill);
