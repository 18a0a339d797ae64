// What turns a chunked linear attention into ReBased, whose weights are (q . k)^2 over their sum.
//
// With keys of 16, (q . k)^2 is a dot product of the 136 features x_i x_j, i <= j. The sum of the
// weights over earlier chunks is q^T G q, with G the 16 x 16 sum of k k^T.
//
// Features are rounded to BF16, so the error of a weight is relative to |q|^2 |k|^2. It matters for
// a query that is nearly orthogonal to all earlier keys.
#ifndef HAWKEYE_SCAN_REBASED_FEATURES_H
#define HAWKEYE_SCAN_REBASED_FEATURES_H

#include <hawkeye/cuda/math.h>
#include <hawkeye/scan/call.h>

namespace hawkeye {

namespace rebased {

constexpr int kKeyDim = 16;
constexpr int kGroups = 17;  ///< Of 8 features.
/// The op's epsilon, against weights that lack the scale 1 / kKeyDim.
constexpr float kEpsilon = 1e-5f * kKeyDim;

inline bool is_rebased_call(const hawkeye_call* call) {
  return is_scan_call(call, 3) && call->in[0].shape[3] == kKeyDim;
}

/// A chunk of q or k, under the 32-byte swizzle.
struct alignas(256) KeyTile {
  unsigned char bytes[kChunk * 2 * kKeyDim];
};

__device__ inline uint32_t piece_address(const KeyTile* tile, int row, int piece) {
  return shared_address(tile) + swizzled_offset<Swizzle::k32B>(row, 16 * piece);
}

/// Unswizzled panels of 8 features, which ldmatrix and wgmma read along either axis.
struct FeatureTile {
  uint4 groups[kGroups][kChunk];
};

/// The last block has a single group. It is read twice, the second time against zeros.
__device__ inline uint32_t piece_address(const FeatureTile* tile, int row, int piece) {
  return shared_address(&tile->groups[min(piece, kGroups - 1)][row]);
}

/// Feature 16 s + i is x_i x_((i + s) mod 16), for s from 0 to 8. The first 136 hold each pair
/// once, so one side doubles those with s > 0.
__device__ inline void expand(FeatureTile& features, const KeyTile& tile, int step, bool doubled) {
  const uint4 low =
      *reinterpret_cast<const uint4*>(tile.bytes + swizzled_offset<Swizzle::k32B>(step, 0));
  const uint4 high =
      *reinterpret_cast<const uint4*>(tile.bytes + swizzled_offset<Swizzle::k32B>(step, 16));
  const uint32_t even[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  uint32_t odd[8], weighted[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    odd[i] = __byte_perm(even[i], even[(i + 1) % 8], 0x5432);
    weighted[i] = mul_bf16x2(even[i], doubled ? 0x40004000 : 0x3f803f80);
  }
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const int shift = group / 2;
    const auto pair = [&](int word) {
      const int i = group % 2 * 4 + word;
      return mul_bf16x2(shift ? weighted[i] : even[i],
                        (shift % 2 ? odd : even)[(i + shift / 2) % 8]);
    };
    features.groups[group][step] = {pair(0), pair(1), pair(2), pair(3)};
  }
}

/// G += k^T k. Each warp holds all of G.
__device__ inline void add_to_gram(float (&gram)[8], const KeyTile& keys) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint32_t block[4];
    load_block_transposed(block, &keys, i, 0);
    multiply_block(gram, 0, block, block);
  }
}

/// Returns the warp's rows of the weights within a chunk, and writes the inverse of each row's sum
/// of all weights.
__device__ inline Fragments<4> weigh(float (&inverse_sums)[kChunk], const KeyTile& queries,
                                     const KeyTile& keys, const float (&gram)[8]) {
  uint32_t rows[4];
  load_block(rows, &queries, warp_in_group(), 0);
  float scores[32] = {}, projected[8] = {};
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    uint32_t block[4];
    load_block(block, &keys, j, 0);
    multiply_block(scores, j, rows, block);
  }
  multiply_block(projected, 0, rows, to_fragments(gram).step[0]);  // G is symmetric.

  float sums[2] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float2 query = unpack_bf16(rows[i]);
    sums[i % 2] += query.x * projected[2 * i] + query.y * projected[2 * i + 1];
  }
  mask_future(scores);
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    scores[i] *= scores[i];
    sums[i / 2 % 2] += scores[i];
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float inverse = reciprocal_approx(warp_sum<4>(sums[half]) + kEpsilon);
    const int row = 16 * warp_in_group() + 8 * half + lane_index() / 4;
    if (lane_index() % 4 == 0) inverse_sums[row] = inverse;
  }
  return to_fragments(scores);
}

/// Scales and rounds a chunk's transposed output, [value, time].
__device__ inline Fragments<4> normalize(const float (&out)[32],
                                         const float (&inverse_sums)[kChunk]) {
  Fragments<4> result;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const float2 scale =
        reinterpret_cast<const float2*>(inverse_sums)[i / 2 * 4 + lane_index() % 4];
    result.step[i / 4][i % 4] = pack_bf16(out[2 * i] * scale.x, out[2 * i + 1] * scale.y);
  }
  return result;
}

}  // namespace rebased
}  // namespace hawkeye

#endif
