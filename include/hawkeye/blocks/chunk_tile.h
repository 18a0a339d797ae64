// The 64 x 64 BF16 tiles of a chunked scan on Hopper, and their fragments in a warpgroup.
#ifndef HAWKEYE_BLOCKS_CHUNK_TILE_H
#define HAWKEYE_BLOCKS_CHUNK_TILE_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/sm90/stmatrix.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {

constexpr int kChunk = 64;  ///< Time steps per chunk, and columns per tile.

/// A row per time step, under the 128-byte swizzle.
struct alignas(1024) ChunkTile {
  unsigned char bytes[kChunk * 128];
};

/// A warp's 16 rows of a matrix, as the A operands of kSteps wgmmas.
template <int kSteps>
struct Fragments {
  uint32_t step[kSteps][4];
};

template <int kSteps>
__device__ inline void fence_fragments(Fragments<kSteps>& a) {
#pragma unroll
  for (int k = 0; k < kSteps; ++k) fence_registers(a.step[k]);
}

/// The warp's place in its warpgroup: it holds accumulator rows 16 * warp to 16 * warp + 15.
__device__ inline int warp_in_group() { return threadIdx.x / 32 % 4; }

/// Rounds an accumulator to BF16, padding it with zeros to a whole step.
template <int kCount>
__device__ inline Fragments<(kCount + 7) / 8> to_fragments(const float (&d)[kCount]) {
  Fragments<(kCount + 7) / 8> a{};
#pragma unroll
  for (int i = 0; i < kCount / 2; ++i) a.step[i / 4][i % 4] = pack_bf16(d[2 * i], d[2 * i + 1]);
  fence_fragments(a);
  return a;
}

/// Rounds a 64 x 64 accumulator times `scale`.
__device__ inline Fragments<4> to_fragments(const float (&d)[32], float scale) {
  Fragments<4> a;
#pragma unroll
  for (int i = 0; i < 16; ++i)
    a.step[i / 4][i % 4] = pack_bf16(d[2 * i] * scale, d[2 * i + 1] * scale);
  return a;
}

/// The address that this lane gives for step 0 of the transposed tile. A warp touches only its own
/// 16 columns, so it may overwrite what it has read with no barrier between.
__device__ inline uint32_t transposed_address(const ChunkTile& tile) {
  const int lane = lane_index();
  return shared_address(&tile) +
         swizzled_offset(lane / 16 * 8 + lane % 8, 32 * warp_in_group() + lane / 8 % 2 * 16);
}

__device__ inline Fragments<4> load_transposed(const ChunkTile& tile) {
  Fragments<4> a;
#pragma unroll
  for (int k = 0; k < 4; ++k) ldmatrix_x4_trans(a.step[k], transposed_address(tile) + k * 16 * 128);
  return a;
}

__device__ inline void store_transposed(ChunkTile& tile, const Fragments<4>& a) {
#pragma unroll
  for (int k = 0; k < 4; ++k) stmatrix_x4_trans(transposed_address(tile) + k * 16 * 128, a.step[k]);
}

__device__ inline void store_tile(ChunkTile& tile, const Fragments<4>& a) {
  const int lane = lane_index();
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const uint32_t offset =
        swizzled_offset(16 * warp_in_group() + lane % 16, 32 * k + lane / 16 * 16);
    stmatrix_x4(shared_address(&tile) + offset, a.step[k]);
  }
}

/// Zeroes what lies right of the diagonal of a 64 x 64 accumulator.
__device__ inline void mask_future(float (&d)[32]) {
  const int reach = 16 * warp_in_group() + lane_index() / 4 - 2 * (lane_index() % 4);
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    if (i / 4 * 8 + i % 2 - i / 2 % 2 * 8 > reach) d[i] = 0.0f;
  }
}

/// Step k of adjacent tiles, for a product that sums over their columns.
__device__ inline uint64_t along_columns(const ChunkTile* tiles, int k) {
  return descriptor_k_major(shared_address(tiles)) + (k / 4 * sizeof(ChunkTile) + k % 4 * 32) / 16;
}

/// Step k of adjacent tiles, for a product that sums over time. It goes with Major::kMN.
__device__ inline uint64_t along_time(const ChunkTile* tiles, int k) {
  return descriptor_mn_major(shared_address(tiles), sizeof(ChunkTile)) + k * 16 * 128 / 16;
}

/// Issues d = a b^T.
template <int kTiles>
__device__ inline void issue_product(float (&d)[32], const ChunkTile (&a)[kTiles],
                                     const ChunkTile (&b)[kTiles]) {
#pragma unroll
  for (int k = 0; k < 4 * kTiles; ++k)
    wgmma_bf16(d, along_columns(a, k), along_columns(b, k), k > 0);
}

/// Issues d = a b^T, or d += a b^T.
template <int kSteps>
__device__ inline void issue_product(float (&d)[32], const Fragments<kSteps>& a, const ChunkTile* b,
                                     bool accumulate = false) {
#pragma unroll
  for (int k = 0; k < kSteps; ++k)
    wgmma_bf16(d, a.step[k], along_columns(b, k), accumulate || k > 0);
}

}  // namespace hawkeye

#endif
