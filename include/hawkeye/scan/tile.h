// The 64 x 64 BF16 tiles of a chunked scan, and their fragments in a group of four warps.
// Accumulators and A operands have the same layouts under mma.sync and wgmma.
#ifndef HAWKEYE_SCAN_TILE_H
#define HAWKEYE_SCAN_TILE_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>
#include <hawkeye/sm80/mma.h>

namespace hawkeye {

constexpr int kChunk = 64;  ///< Time steps per chunk, and columns per tile.

/// A row per time step, under the 128-byte swizzle.
struct alignas(1024) ChunkTile {
  unsigned char bytes[kChunk * 128];
};

/// A warp's 16 rows of a matrix, as the A operands of kSteps products.
template <int kSteps>
struct Fragments {
  uint32_t step[kSteps][4];
};

/// No instruction: keeps the compiler from computing these registers after a wgmma has started.
template <int kSteps>
__device__ inline void fence_fragments(Fragments<kSteps>& a) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) asm volatile("" : "+r"(a.step[i / 4][i % 4])::"memory");
}

/// The warp's place in its group of four: it holds accumulator rows 16 * warp to 16 * warp + 15.
__device__ inline int warp_in_group() { return threadIdx.x / 32 % 4; }

/// Calls `body.template operator()<place>()` with the same place, so that each warp of a triangular
/// matrix runs only what its rows need.
__device__ __forceinline__ void by_place_in_group(auto body) {
  const int warp = warp_index() & 3;
  if (warp == 3) return body.template operator()<3>();
  if (warp == 2) return body.template operator()<2>();
  if (warp == 1) return body.template operator()<1>();
  body.template operator()<0>();
}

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

/// The inverse of to_fragments.
template <int kSteps>
__device__ inline void from_fragments(float (&d)[8 * kSteps], const Fragments<kSteps>& a) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    const float2 pair = unpack_bf16(a.step[i / 4][i % 4]);
    d[2 * i] = pair.x, d[2 * i + 1] = pair.y;
  }
}

/// What rounding `d` to `high` lost.
template <int kSteps>
__device__ __forceinline__ Fragments<kSteps> low_part(const float (&d)[8 * kSteps],
                                                      const Fragments<kSteps>& high) {
  float lost[8 * kSteps];
  from_fragments(lost, high);
#pragma unroll
  for (int i = 0; i < 8 * kSteps; ++i) lost[i] = d[i] - lost[i];
  return to_fragments(lost);
}

/// a -= d, rounded once.
__device__ inline void subtract(Fragments<4>& a, const float (&d)[32]) {
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    uint32_t& pair = a.step[i / 4][i % 4];
    const float2 value = unpack_bf16(pair);
    pair = pack_bf16(value.x - d[2 * i], value.y - d[2 * i + 1]);
  }
  fence_fragments(a);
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

enum class ChunkPart { kFuture, kPresentAndFuture, kPast };

/// Zeroes a part of a 64 x 64 accumulator. The future is right of the diagonal.
template <ChunkPart kPart>
__device__ inline void mask_part(float (&d)[32]) {
  const int reach = 16 * warp_in_group() + lane_index() / 4 - 2 * (lane_index() % 4);
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    const int column = i / 4 * 8 + i % 2 - i / 2 % 2 * 8;
    if (kPart == ChunkPart::kFuture ? column > reach
                                    : (column < reach) == (kPart == ChunkPart::kPast))
      d[i] = 0.0f;
  }
}

__device__ inline void mask_future(float (&d)[32]) { mask_part<ChunkPart::kFuture>(d); }

/// Transposes an 8 x 8 matrix of 16-bit elements, which is one register of a fragment.
__device__ inline uint32_t movmatrix_trans(uint32_t matrix) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

/// Where columns 8 * piece onwards of a row lie, in adjacent tiles. Other layouts overload it.
__device__ inline uint32_t piece_address(const ChunkTile* tiles, int row, int piece) {
  return shared_address(tiles + piece / 8) + swizzled_offset(row, piece % 8 * 16);
}

/// The 16 x 16 block (i, j) of a matrix, in the layout of an A operand.
template <typename Tile>
__device__ inline void load_block(uint32_t (&a)[4], const Tile* tile, int i, int j) {
  ldmatrix_x4(a, piece_address(tile, 16 * i + lane_index() % 16, 2 * j + lane_index() / 16));
}

template <typename Tile>
__device__ inline void load_block_transposed(uint32_t (&a)[4], const Tile* tile, int i, int j) {
  const int lane = lane_index();
  ldmatrix_x4_trans(a,
                    piece_address(tile, 16 * i + lane / 16 * 8 + lane % 8, 2 * j + lane / 8 % 2));
}

/// Adds a b^T to block j of an accumulator, by mma.sync. Both are laid out as A operands. The
/// accumulator may end in half a block.
template <int kCount>
__device__ inline void multiply_block(float (&d)[kCount], int j, const uint32_t (&a)[4],
                                      const uint32_t (&b)[4]) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int first = 8 * j + 4 * half;
    if (first == kCount) break;
    mma_m16n8k16_bf16(reinterpret_cast<float (&)[4]>(d[first]), a, b[half], b[half + 2]);
  }
}

}  // namespace hawkeye

#endif
