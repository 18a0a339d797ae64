// Helpers for a kernel's host code: checking what it was called with, and reaching the data.
#ifndef HAWKEYE_CALL_H
#define HAWKEYE_CALL_H

#include <hawkeye/kernel.h>

namespace hawkeye {

/// Whether the call has exactly this many tensors.
inline bool has_arity(const hawkeye_call* call, int inputs, int outputs) {
  return call->n_in == inputs && call->n_out == outputs;
}

/// Whether a tensor has this element type and rank.
inline bool is(const hawkeye_tensor& tensor, hawkeye_dtype dtype, int ndim) {
  return tensor.dtype == dtype && tensor.ndim == ndim;
}

inline bool same_shape(const hawkeye_tensor& a, const hawkeye_tensor& b) {
  if (a.ndim != b.ndim) return false;
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (a.shape[axis] != b.shape[axis]) return false;
  }
  return true;
}

inline int64_t element_count(const hawkeye_tensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.ndim; ++axis) count *= tensor.shape[axis];
  return count;
}

template <typename T>
T* data(const hawkeye_tensor& tensor) {
  return static_cast<T*>(tensor.data);
}

}  // namespace hawkeye

#endif
