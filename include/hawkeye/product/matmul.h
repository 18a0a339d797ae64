// The product out[M, N] = a[M, K] w[N, K]^T with a BF16 result, as the cells pose it.
#ifndef HAWKEYE_PRODUCT_MATMUL_H
#define HAWKEYE_PRODUCT_MATMUL_H

#include <hawkeye/call.h>
#include <hawkeye/gpu.h>

namespace hawkeye {

/// K is walked in steps of this many bytes: 64 BF16 values or 128 of 8 bits, one swizzled row.
constexpr int kStepBytes = 128;

/// One step of both operands in shared memory.
template <int kRows, int kColumns>
struct MatmulStage {
  alignas(1024) uint8_t a[kRows * kStepBytes];
  alignas(1024) uint8_t w[kColumns * kStepBytes];
};

struct Matmul {
  const uint8_t* a = nullptr;
  const uint8_t* w = nullptr;
  uint16_t* out = nullptr;
  int m = 0, n = 0;
  int64_t row_bytes = 0;  ///< Of a and of w.

  /// Takes a and w from the first two of `inputs` tensors. Empty for any other kind of call.
  static Matmul of(const hawkeye_call* call, hawkeye_dtype dtype = HAWKEYE_BF16, int inputs = 2) {
    if (!has_arity(call, inputs, 1)) return {};
    const hawkeye_tensor &a = call->in[0], &w = call->in[1], &out = call->out[0];
    if (!is(a, dtype, 2) || !is(w, dtype, 2) || !is(out, HAWKEYE_BF16, 2)) return {};
    if (a.shape[1] != w.shape[1] || out.shape[0] != a.shape[0] || out.shape[1] != w.shape[0]) {
      return {};
    }
    return {data<uint8_t>(a),
            data<uint8_t>(w),
            data<uint16_t>(out),
            static_cast<int>(a.shape[0]),
            static_cast<int>(w.shape[0]),
            a.shape[1] * (dtype == HAWKEYE_BF16 ? 2 : 1)};
  }

  /// Whether it is not empty, and made of whole tiles and whole steps.
  bool divides_into(int rows, int columns) const {
    return m > 0 && n > 0 && row_bytes > 0 && m % rows == 0 && n % columns == 0 &&
           row_bytes % kStepBytes == 0;
  }

  /// One block per tile: x counts rows of tiles, y columns.
  dim3 grid(int rows, int columns) const { return dim3(m / rows, n / columns); }

  __host__ __device__ int steps() const { return static_cast<int>(row_bytes / kStepBytes); }

  __device__ const uint8_t* a_at(int row, int step) const {
    return a + row * row_bytes + step * kStepBytes;
  }

  __device__ const uint8_t* w_at(int row, int step) const {
    return w + row * row_bytes + step * kStepBytes;
  }

  __device__ uint16_t* out_at(int row, int column) const { return out + int64_t{row} * n + column; }

  /// Writes an even column and the next.
  __device__ void store_pair(int row, int column, float left, float right) const {
    *reinterpret_cast<uint32_t*>(out_at(row, column)) = pack_bf16(left, right);
  }
};

}  // namespace hawkeye

#endif
