// Exact BF16 copies of low-precision operands, for a matrix unit that cannot take them as they are.
#ifndef HAWKEYE_PRODUCT_WIDEN_H
#define HAWKEYE_PRODUCT_WIDEN_H

#include <hawkeye/product/quantized_matmul.h>

namespace hawkeye {

namespace detail {

// Each gives the 8 values of a group, counted through the whole operand.
struct E4m3Groups {
  static constexpr int kGrowth = 2;
  const uint8_t* codes;

  __device__ void decode(int64_t group, float (&values)[8]) const {
    const uint64_t packed = reinterpret_cast<const uint64_t*>(codes)[group];
    for (int i = 0; i < 8; ++i) values[i] = e4m3_value(packed >> 8 * i & 0xff);
  }
};

template <typename Format>
struct Fp4Groups {
  static constexpr int kGrowth = 4;
  const uint8_t* codes;
  const uint8_t* scales;

  __device__ void decode(int64_t group, float (&values)[8]) const {
    const uint32_t packed = reinterpret_cast<const uint32_t*>(codes)[group];
    const float scale = Format::scale(scales[group / (Format::kBlockValues / 8)]);
    for (int i = 0; i < 8; ++i) values[i] = e2m1_value(packed >> 4 * i) * scale;
  }
};

template <typename Groups>
__global__ void widen_groups(Groups a, Groups w, int64_t a_groups, int64_t groups, uint4* wide) {
  const int64_t group = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (group >= groups) return;
  float v[8];
  if (group < a_groups) {
    a.decode(group, v);
  } else {
    w.decode(group - a_groups, v);
  }
  wide[group] = {pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3]), pack_bf16(v[4], v[5]),
                 pack_bf16(v[6], v[7])};
}

template <typename Groups>
int widen(Matmul& p, Groups a, Groups w, const hawkeye_call* call) {
  constexpr unsigned kThreads = 256;
  p.row_bytes *= Groups::kGrowth;
  p.a = static_cast<const uint8_t*>(call->workspace);
  p.w = p.a + p.m * p.row_bytes;
  const int64_t a_groups = p.m * p.row_bytes / 16, groups = a_groups + p.n * p.row_bytes / 16;
  return launch(widen_groups<Groups>, {unsigned(ceil_div(groups, kThreads)), kThreads}, call, a, w,
                a_groups, groups, static_cast<uint4*>(call->workspace));
}

}  // namespace detail

/// The workspace that `widen` fills: for e4m3 operands, or for FP4 ones.
inline size_t widened_bytes(const Matmul& p) { return 2 * (size_t(p.m) + p.n) * p.row_bytes; }

template <typename Format>
size_t widened_bytes(const Fp4Matmul<Format>& p) {
  return 4 * (size_t(p.m) + p.n) * p.row_bytes;
}

/// Launches the copy, and makes `p` the BF16 product of its results.
template <typename Groups = detail::E4m3Groups>
int widen(Matmul& p, const hawkeye_call* call) {
  return detail::widen<Groups>(p, {p.a}, {p.w}, call);
}

template <typename Format>
int widen(Fp4Matmul<Format>& p, const hawkeye_call* call) {
  return detail::widen<detail::Fp4Groups<Format>>(p, {p.a, p.a_scales}, {p.w, p.w_scales}, call);
}

}  // namespace hawkeye

#endif
