// The epilogue of product/sm90/mainloop.h: a finished accumulator waits in spare registers as BF16,
// and leaves in slices of 16 columns, each small enough to hide behind one step of the next tile.
#ifndef HAWKEYE_PRODUCT_SM90_EPILOGUE_H
#define HAWKEYE_PRODUCT_SM90_EPILOGUE_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/product/sm90/fp8_growth.h>
#include <hawkeye/product/sm90/op.h>
#include <hawkeye/sm90/stmatrix.h>
#include <hawkeye/sm90/warpgroup.h>

namespace hawkeye {

constexpr int kGemmSlices = kGemmTileN / 16;
constexpr int kGemmStoreBytes = 16 * kGemmStoreColumns * 2;

/// One warp's 16 rows. It needs no barrier: it has its own staging boxes, and issues its own
/// stores. Every `slice` is a constant after unrolling, since registers cannot be indexed at run
/// time.
template <typename Op>
class PendingRows {
 public:
  static constexpr int kPairs = kGemmTileN / 4;

  Fp8Growth growth;  ///< For FP8, `store` shows it each product.

  /// `staging` holds two boxes.
  __device__ PendingRows(const Op& op, int warp, uint32_t staging)
      : op_(op), warp_(warp), staging_(staging) {}

  __device__ void set(const float (&d)[2 * kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs_[i] = pack_bf16(d[2 * i], d[2 * i + 1]);
  }

  __device__ void add(const float (&d)[2 * kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 sum = unpack_bf16(pairs_[i]);
      pairs_[i] = pack_bf16(sum.x + d[2 * i], sum.y + d[2 * i + 1]);
    }
  }

  __device__ void clear() {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs_[i] = 0;
  }

  /// Adds `d`, and leaves in it only what rounding lost, so that repeating this loses nothing.
  __device__ void carry(float (&d)[2 * kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      // In PTX, under a condition that ptxas cannot see is true, to keep each value in its
      // register.
      asm volatile(
          "{.reg .pred p; .reg .b32 x, y; setp.ne.s32 p, %3, 0;\n"
          "shl.b32 x, %0, 16; and.b32 y, %0, 0xffff0000; add.f32 %1, %1, x; add.f32 %2, %2, y;\n"
          "@p cvt.rn.bf16x2.f32 %0, %2, %1;\n"
          "shl.b32 x, %0, 16; and.b32 y, %0, 0xffff0000; sub.f32 %1, %1, x; sub.f32 %2, %2, y;}"
          : "+r"(pairs_[i]), "+f"(d[2 * i]), "+f"(d[2 * i + 1])
          : "r"(op_.steps));
    }
  }

  __device__ void load(const GemmPiece& piece) {
#pragma unroll
    for (int slice = 0; slice < kGemmSlices; ++slice) {
      const uint4 sums = __ldcg(&piece.sums[place(slice)]);
      uint32_t* to = &pairs_[4 * slice];
      to[0] = sums.x, to[1] = sums.y, to[2] = sums.z, to[3] = sums.w;
    }
  }

  __device__ void save(GemmPiece& piece, int first_slice, int slices) const {
#pragma unroll
    for (int slice = first_slice; slice < first_slice + slices; ++slice) {
      const uint32_t* from = &pairs_[4 * slice];
      piece.sums[place(slice)] = {from[0], from[1], from[2], from[3]};
    }
  }

  /// The corner of the tile that is stored next.
  __device__ void aim(int row, int column) {
    row_ = row + 16 * warp_;
    column_ = column;
    if constexpr (Op::kScaled) {
#pragma unroll
      for (int i = 0; i < 2; ++i)
        row_scales_[i] = op_.row_scale(min(row_ + lane_index() / 4 + 8 * i, op_.rows - 1));
#pragma unroll
      for (int i = 0; i < kGemmTileN / 32; ++i) {
        column_scales_[i] = op_.column_scale(min(column + i / 4 * 128, op_.columns - 128) +
                                             i % 4 * 32 + lane_index());
      }
    }
  }

  __device__ bool empty() const { return column_ >= op_.columns; }

  __device__ void store(int slice) {
    constexpr int kPerBox = kGemmStoreColumns / 16;
    const int column = column_ + slice / kPerBox * kGemmStoreColumns;
    const uint32_t box = staging_ + slice / kPerBox % 2 * kGemmStoreBytes;
    if (column >= op_.columns) return;
    uint32_t result[4];
#pragma unroll
    for (int i = 0; i < 4; i += 2) finish(4 * slice + i, &result[i]);
    if constexpr (Op::kFp8) {
#pragma unroll
      for (int i = 0; i < 4; ++i) growth.observe(unpack_bf16(pairs_[4 * slice + i]));
    }
    if (slice % kPerBox == 0) {
      tma_store_wait_read<1>();  // Only the elected lane has stores to wait for.
      __syncwarp();
    }
    const int lane = lane_index();
    stmatrix_x4(box + swizzled_offset(lane % 16, slice % kPerBox * 32 + lane / 16 * 16), result);
    if (slice % kPerBox == kPerBox - 1) {
      fence_proxy_async();
      __syncwarp();
      if (elect_one()) {
        tma_store(op_.out, {column, row_}, box, Evict::kFirst);
        tma_store_commit();
      }
    }
  }

 private:
  /// Pairs `first` and the next: two columns of two rows.
  __device__ void finish(int first, uint32_t* result) const {
    if constexpr (Op::kScaled) {
      const int column = 4 * first;  // Of lane 0.
      const int lane = column % 32 + 2 * (lane_index() % 4);
      const float left = __shfl_sync(kAllLanes, column_scales_[column / 32], lane);
      const float right = __shfl_sync(kAllLanes, column_scales_[column / 32], lane + 1);
      for (int i = 0; i < 2; ++i) {
        const auto [x, y] = unpack_bf16(pairs_[first + i]);
        result[i] = pack_bf16(x * row_scales_[i] * left, y * row_scales_[i] * right);
      }
    } else {
      for (int i = 0; i < 2; ++i) result[i] = op_.finish(&pairs_[first + i]);
    }
  }

  __device__ int place(int slice) const {
    return (warp_ * kGemmSlices + slice) * 32 + lane_index();
  }

  const Op& op_;
  int warp_;
  uint32_t staging_;
  uint32_t pairs_[kPairs];
  float row_scales_[2];
  float column_scales_[kGemmTileN / 32];  ///< Lane l has columns l, l + 32, ...
  int row_ = 0, column_ = op_.columns;    ///< Nothing is pending at first.
};

}  // namespace hawkeye

#endif
