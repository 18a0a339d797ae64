// The scales of product/sm90/block_scaled.h, and how a warp reads them.
#ifndef HAWKEYE_PRODUCT_SM90_BLOCK_SCALES_H
#define HAWKEYE_PRODUCT_SM90_BLOCK_SCALES_H

#include <hawkeye/product/sm90/mainloop.h>

namespace hawkeye::families::product::sm90 {

constexpr int kScaleBlock = 128;

/// Dense, and rounded up to whole blocks.
struct BlockScales {
  const float* a;  ///< [rows, depth / 128]
  const float* w;  ///< [columns / 128, depth / 128]
};

/// What one step's sums are multiplied by.
struct ScaleFactors {
  float of[2][2];  ///< By half of the tile, and by row of this lane.
};

/// A warp's scales for one tile, step by step. Four lanes need the same two of A and two of W, so
/// each loads one, a whole step before its use.
class ScaleReader {
 public:
  ScaleReader() = default;

  /// For the 16 rows of the tile from `down` on.
  __device__ ScaleReader(BlockScales scales, const Tiling& tiling, const Tile& tile, int down,
                         bool backwards)
      : pace_(backwards ? -1 : 1) {
    const int lane = lane_index(), steps = tiling.schedule.steps;
    const int row = min(tile.row + down + lane / 4 + lane % 2 * 8, tiling.rows - 1);
    const int block = (lane % 2 ? tile.end_column - 1 : tile.column) / kScaleBlock;
    const bool of_a = lane % 4 < 2;
    first_ =
        (of_a ? scales.a : scales.w) + ((of_a ? row : block) * steps + (backwards ? steps - 1 : 0));
    load(0);
  }

  /// The factors that were asked for last, at first those of step 0. Asks for those of `next`.
  __device__ __forceinline__ ScaleFactors exchange(int next) {
    float each[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) each[i] = __shfl_sync(kAllLanes, coming_, i, 4);
    load(next);
    return {{{each[0] * each[2], each[1] * each[2]}, {each[0] * each[3], each[1] * each[3]}}};
  }

 private:
  __device__ void load(int step) {
    asm volatile("ld.global.L2::128B.f32 %0, [%1];" : "=f"(coming_) : "l"(first_ + step * pace_));
  }

  const float* first_;
  int pace_;
  float coming_;
};

}  // namespace hawkeye::families::product::sm90

#endif
