// Tiles of a chunked scan as targets of stmatrix and as operands of wgmma.
#ifndef HAWKEYE_SCAN_SM90_TILE_H
#define HAWKEYE_SCAN_SM90_TILE_H

#include <hawkeye/cuda/scheduling.h>
#include <hawkeye/scan/tile.h>
#include <hawkeye/sm90/stmatrix.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {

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

/// By a warpgroup: replaces each element x by f(x).
template <int kTiles>
__device__ __forceinline__ void map_elements(ChunkTile (&tiles)[kTiles], auto f) {
#pragma unroll 2
  for (int i = 0; i < 4 * kTiles; ++i) {
    uint4& run =
        reinterpret_cast<uint4*>(tiles)[i * kWarpgroupThreads + threadIdx.x % kWarpgroupThreads];
    const auto mapped = [&](uint32_t pair) {
      return pack_bf16(f(unpack_bf16(pair).x), f(unpack_bf16(pair).y));
    };
    const uint4 old = run;
    run = {mapped(old.x), mapped(old.y), mapped(old.z), mapped(old.w)};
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

/// Issues d = a b^T, or d += a b^T.
template <int kTiles>
__device__ inline void issue_product(float (&d)[32], const ChunkTile (&a)[kTiles],
                                     const ChunkTile (&b)[kTiles], bool accumulate = false) {
#pragma unroll
  for (int k = 0; k < 4 * kTiles; ++k)
    wgmma_bf16(d, along_columns(a, k), along_columns(b, k), accumulate || k > 0);
}

/// The same with a in registers.
template <int kSteps>
__device__ inline void issue_product(float (&d)[32], const Fragments<kSteps>& a, const ChunkTile* b,
                                     bool accumulate = false) {
#pragma unroll
  for (int k = 0; k < kSteps; ++k)
    wgmma_bf16(d, a.step[k], along_columns(b, k), accumulate || k > 0);
}

/// Issues d += a b, or d = a b: a sum over the rows of b's tiles.
template <int kCount>
__device__ inline void issue_product_over_time(float (&d)[kCount], const Fragments<4>& a,
                                               const ChunkTile* b, bool accumulate = true) {
#pragma unroll
  for (int k = 0; k < 4; ++k)
    wgmma_bf16<Major::kK, Major::kMN>(d, a.step[k], along_time(b, k), accumulate || k > 0);
}

}  // namespace hawkeye

#endif
