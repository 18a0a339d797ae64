// How the Hopper product (product/sm90/mainloop.h) cuts a problem into tiles, and deals them out.
#ifndef HAWKEYE_PRODUCT_SM90_TILING_H
#define HAWKEYE_PRODUCT_SM90_TILING_H

#include <hawkeye/pipeline/handoff.h>
#include <hawkeye/pipeline/split_schedule.h>
#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/hooks.h>

namespace hawkeye::families::product::sm90 {

constexpr int kTileRows = 128;
constexpr int kWidest = 256, kNarrowest = 64, kWidthUnit = 32;  ///< Of a tile, over all weights.
constexpr int kStepBytes = 128;    ///< Of depth in one stage: one swizzled row.
constexpr int kPanelColumns = 64;  ///< 16-bit elements in one swizzled row.

/// What the main loop knows of an op at compile time.
template <typename Element, int kWeightCount, Tuning kTuning, Layout kA = Layout::kDepthLast,
          Layout kW = Layout::kDepthLast, int kPartner = 0>
struct Config {
  using Operand = Element;
  using Rounded = typename Rounding<Element>::Type;
  static constexpr bool kFp8 = kSame<Element, e4m3>;
  static constexpr bool kADepthFirst = kA == Layout::kDepthFirst;
  static constexpr bool kWDepthFirst = kW == Layout::kDepthFirst;
  static constexpr int kWeights = kWeightCount, kStepDepth = kStepBytes / sizeof(Element);
  static constexpr int kBand = kTuning.band, kCluster = kTuning.cluster;
  static constexpr int kHalfColumns = kWidest / 2 / kWeights;  ///< Of results, staged at once.
  static constexpr bool kSplit = kTuning.split;
  static constexpr bool kGrouped = false;  ///< See product/sm90/grouped.h.

  static_assert(kWeights == 1 || kWeights == 2);
  static_assert(kCluster == 1 || kCluster == 2 || kCluster == 4);
  static_assert(kTuning.width % kWidthUnit == 0 && kTuning.width <= kWidest &&
                (kTuning.width == 0 || kTuning.width >= kNarrowest));
  static_assert(!kFp8 || !(kADepthFirst || kWDepthFirst), "wgmma transposes only 16-bit operands");

  /// A depth-first W comes in whole panels, and a column's partner is in its tile.
  __host__ __device__ static constexpr bool fits(int width) {
    return (!kWDepthFirst || width % (kWeights * kPanelColumns) == 0) &&
           width % (kPartner ? 2 * kPartner : 1) == 0;
  }

  /// Whether the kernel has a loop for tiles of this width. Each takes time to compile.
  __host__ __device__ static constexpr bool has_width(int width) {
    const bool usual =
        width == kWidest || width == 128 || (!kFp8 && (width == 160 || width == 192));
    if (kTuning.width == 0) return usual && fits(width);
    return width == (fits(kTuning.width) ? kTuning.width : kWidest);
  }

  __device__ static int worker() { return blockIdx.x / kCluster; }
  __device__ static int rank() { return blockIdx.x % kCluster; }
};

/// A helper block's partial sums for one tile, rounded, in the order of its threads' registers.
struct Piece {
  uint4 sums[kTileRows * kWidest / 8];
  alignas(128) Handoff handoff;
};

/// A block's part of the results. It may start past the last row.
struct Tile {
  int batch, row, column;
  int end_column;
  int across;  ///< How many tiles are to its left.
};

struct Tiling {
  int rows, columns;            ///< Of one batch's results.
  int width;                    ///< Of a tile, over all weights.
  int batch_row_tiles;          ///< In one batch. These count a cluster's tiles.
  int row_tiles, column_tiles;  ///< In all.
  SplitSchedule schedule;       ///< Of clusters.
  Piece* pieces;
  const int* rows_of_tile;  ///< Of grouped rows, or null.

  /// With no schedule yet.
  template <typename Config>
  __host__ __device__ static Tiling cut(int batch, int rows, int columns, int width) {
    const int down = ceil_div(rows, Config::kCluster * kTileRows);
    return {rows, columns, width, down, batch * down, ceil_div(columns, width / Config::kWeights)};
  }

  template <typename Config>
  static Tiling plan(int batch, int rows, int columns, int steps, int clusters, bool may_split) {
    return plan_for<Config>(batch, rows, [=](int) { return columns; }, steps, clusters, may_split);
  }

  /// The width and the schedule that end soonest, where tiles of a width cover `columns(width)`.
  template <typename Config>
  static Tiling plan_for(int batch, int rows, auto columns, int steps, int clusters,
                         bool may_split) {
    Tiling best{};
    for (int width = kWidest; width >= kNarrowest; width -= kWidthUnit) {
      if (!Config::has_width(width)) continue;
      Tiling tiling = cut<Config>(batch, rows, columns(width), width);
      const int tiles = tiling.row_tiles * tiling.column_tiles;
      // An FP8 owner needs its piece after one segment: too soon, with no earlier round.
      const bool splits = Config::kSplit && may_split && (tiles > clusters || !Config::kFp8);
      for (const bool split : {false, splits}) {
        tiling.schedule = SplitSchedule::plan(tiles, steps, clusters, split);
        if (best.width == 0 || tiling.cost() < best.cost()) best = tiling;
      }
    }
    return best;
  }

  /// Roughly proportional to the time, as measured on an H200.
  int64_t cost() const {
    constexpr int kStepOverhead = 48;  // In columns: a narrow tile loads more for each product.
    const int handoff_steps = schedule.piece_steps == 0 ? 0 : schedule.rounds > 0 ? 4 : 10;
    return (schedule.longest_walk() + handoff_steps) * (width + kStepOverhead);
  }

  template <typename Config>
  size_t piece_bytes() const {
    return schedule.split_tiles() * Config::kCluster * sizeof(Piece);
  }

  /// A second pass splits no tile.
  __device__ WorkItem item(int worker, int position, bool first_pass) const {
    return (first_pass ? schedule : schedule.unsplit()).item(worker, position);
  }

  template <typename Config>
  __device__ Tile locate(int index) const {
    // In a single round all tiles run together, and plain rows are about 1% faster.
    const auto [down, across] = row_tiles * column_tiles <= schedule.workers
                                    ? banded_tile<1>(index, row_tiles, column_tiles)
                                    : banded_tile<Config::kBand>(index, row_tiles, column_tiles);
    const int batch = static_cast<uint32_t>(down) / batch_row_tiles;
    const int block = (down - batch * batch_row_tiles) * Config::kCluster + Config::rank();
    const int span = width / Config::kWeights;
    return {batch, block * kTileRows, across * span, min((across + 1) * span, columns), across};
  }

  /// How many of a tile's rows are wanted. It may be negative.
  template <typename Config>
  __device__ int rows_in(const Tile& tile) const {
    if (Config::kGrouped && rows_of_tile) return rows_of_tile[tile.row / kTileRows];
    return min(kTileRows, rows - tile.row);
  }

  template <typename Config>
  __device__ Piece& piece(int split_index) const {
    return pieces[split_index * Config::kCluster + Config::rank()];
  }
};

}  // namespace hawkeye::families::product::sm90

#endif
