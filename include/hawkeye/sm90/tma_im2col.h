// TMA's im2col mode: a box is a run of pixels of [batch, height, width, channel] images that goes
// on across rows and images, moved by one filter tap, and zero where that leaves the image.
#ifndef HAWKEYE_SM90_TMA_IM2COL_H
#define HAWKEYE_SM90_TMA_IM2COL_H

#include <hawkeye/sm90/tma.h>

namespace hawkeye {

/// BF16 images. A box has one 128-byte swizzled row of 64 channels per pixel. Pairs are {x, y}.
/// A run visits x from first[0] to width - 1 + last[0] in steps of stride[0], and y likewise: for
/// a 3x3 filter with padding 1, `first` and `last` are all -1.
struct Im2colLayout {
  const void* data;
  int64_t batch, height, width, channels;
  int box_pixels;
  int first[2];
  int last[2];
  unsigned stride[2] = {1, 1};
};

[[nodiscard]] inline bool encode_tensor_map(CUtensorMap& map, const Im2colLayout& layout) {
  const auto encode = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const cuuint64_t sizes[] = {cuuint64_t(layout.channels), cuuint64_t(layout.width),
                              cuuint64_t(layout.height), cuuint64_t(layout.batch)};
  const cuuint64_t byte_strides[] = {2 * sizes[0], 2 * sizes[0] * sizes[1],
                                     2 * sizes[0] * sizes[1] * sizes[2]};
  const cuuint32_t steps[] = {1, layout.stride[0], layout.stride[1], 1};
  return encode != nullptr &&
         encode(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 4, const_cast<void*>(layout.data), sizes,
                byte_strides, layout.first, layout.last, 64, layout.box_pixels, steps,
                CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

/// `at` is {channel, x, y, image} of the run's first pixel. The taps are added to every x and y.
__device__ inline void tma_load_im2col(uint32_t box, const CUtensorMap& map, const int (&at)[4],
                                       uint16_t tap_x, uint16_t tap_y, Mbarrier& full) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(box),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(full.address()), "h"(tap_x),
      "h"(tap_y)
      : "memory");
}

}  // namespace hawkeye

#endif
