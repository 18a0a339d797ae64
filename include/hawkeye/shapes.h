// Checks of a tensor's whole shape, for a kernel's host code.
#ifndef HAWKEYE_SHAPES_H
#define HAWKEYE_SHAPES_H

#include <hawkeye/call.h>

namespace hawkeye {

template <int kRank>
bool has_shape(const hawkeye_tensor& tensor, hawkeye_dtype dtype, const int64_t (&shape)[kRank]) {
  if (!is(tensor, dtype, kRank)) return false;
  for (int axis = 0; axis < kRank; ++axis) {
    if (tensor.shape[axis] != shape[axis]) return false;
  }
  return true;
}

/// The rows of a [..., width] tensor; 0 if it is anything else.
inline int64_t row_count(const hawkeye_tensor& tensor, hawkeye_dtype dtype, int64_t width) {
  const bool fits = tensor.dtype == dtype && tensor.ndim > 0 && width > 0 &&
                    tensor.shape[tensor.ndim - 1] == width;
  return fits ? element_count(tensor) / width : 0;
}

/// Whether [m, k] times [n, k] is in the family that the NVIDIA products serve.
inline bool is_product_size(int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  return m > 0 && n > 0 && k > 0 && n % 128 == 0 && k % 128 == 0 && m < kLimit && n < kLimit &&
         k < kLimit;
}

}  // namespace hawkeye

#endif
