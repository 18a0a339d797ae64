// The epilogue of gemm_sm90.h: a finished accumulator waits in spare registers as BF16, and leaves
// in slices of 16 columns, each small enough to hide behind one step of the next tile.
#ifndef HAWKEYE_BLOCKS_GEMM_EPILOGUE_SM90_H
#define HAWKEYE_BLOCKS_GEMM_EPILOGUE_SM90_H

#include <hawkeye/blocks/gemm_op_sm90.h>
#include <hawkeye/cuda/bf16.h>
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

  struct Fetched {
    decltype(Op().fetch(0, 0)) pairs[4];
  };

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
  }

  __device__ bool empty() const { return column_ >= op_.columns; }

  __device__ Fetched fetch(int slice) const {
    const int column =
        min(column_ + slice / 8 * 128, op_.columns - 128) + slice % 8 * 16 + 2 * (lane_index() % 4);
    Fetched fetched;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fetched.pairs[i] =
          op_.fetch(min(row_ + lane_index() / 4 + 8 * (i % 2), op_.rows - 1), column + 8 * (i / 2));
    }
    return fetched;
  }

  __device__ void store(int slice, const Fetched& fetched) {
    constexpr int kPerBox = kGemmStoreColumns / 16;
    const int column = column_ + slice / kPerBox * kGemmStoreColumns;
    const uint32_t box = staging_ + slice / kPerBox % 2 * kGemmStoreBytes;
    if (column >= op_.columns) return;
    uint32_t result[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) result[i] = op_.finish(&pairs_[4 * slice + i], fetched.pairs[i]);
    if (slice % kPerBox == 0) {
      if (elect_one()) tma_store_wait_read<1>();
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

  /// For the last tile, which has nothing to hide behind.
  __device__ void store_all() {
    constexpr int kSlices = Op::kOutColumns / 16;
    Fetched fetched[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) fetched[slice] = fetch(slice);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) store(slice, fetched[slice]);
    if (elect_one()) tma_store_wait_read();
  }

 private:
  __device__ int place(int slice) const {
    return (warp_ * kGemmSlices + slice) * 32 + lane_index();
  }

  const Op& op_;
  int warp_;
  uint32_t staging_;
  uint32_t pairs_[kPairs];
  int row_ = 0, column_ = op_.columns;  ///< Nothing is pending at first.
};

}  // namespace hawkeye

#endif
