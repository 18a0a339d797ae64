// A product on the tiled main loop (mainloop.h) whose rows come in groups, each with weights of its
// own, as in a mixture of experts. The groups' sizes are known only on the device.
//
// A group starts at a multiple of kTileRows. The two blocks of a cluster share their loads of W
// when their tiles are in one group, so no group needs more padding than that.
#ifndef HAWKEYE_PRODUCT_SM90_GROUPED_H
#define HAWKEYE_PRODUCT_SM90_GROUPED_H

#include <hawkeye/product/sm90/tiled.h>

namespace hawkeye::families::product::sm90 {

/// An earlier launch writes what these point to.
struct Groups {
  const int* tiles;  ///< How many tiles of rows are in use. May be 0.
  /// For each of them, and for one more if they are odd. Aligned to 8 bytes.
  const int* group_of_tile;
  /// Likewise, how many of a tile's first rows are wanted. The others' results are undefined, and a
  /// half of the tile with none costs little. Null stands for all.
  const int* rows_of_tile = nullptr;
};

/// A kernel's parameter, and the main loop's Operands.
template <typename Op, Tuning kTuning>
struct GroupedProduct {
  static_assert(kTuning.cluster == 2 && !kTuning.split && kTuning.width != 0);
  static_assert(!kReduces<typename Op::Results>);

  struct Config : Product<Op, kTuning>::Config {
    static constexpr bool kGrouped = true;
  };

  Product<Op, kTuning> product;  ///< Of as many rows as there is room for.
  Groups groups;

  __device__ auto& set_up() const { return product.set_up(); }

  __device__ __forceinline__ void multiply(Shared<2>& shared) const {
    const int rows = __shfl_sync(kAllLanes, *groups.tiles, 0) * kTileRows;
    const Tiling& most = product.tiling;
    Tiling tiling = Tiling::cut<Config>(1, rows, most.columns, kTuning.width);
    const int tiles = tiling.row_tiles * tiling.column_tiles, workers = most.schedule.workers;
    tiling.schedule = {workers, most.schedule.steps, tiles / workers, workers - tiles % workers, 0};
    tiling.rows_of_tile = groups.rows_of_tile;
    sm90::multiply<Config>(tiling, *this, product, shared);
  }

  __device__ void load(Stage stage, Tile tile, int width, int k, Mbarrier& full) const {
    const int2 pair =
        reinterpret_cast<const int2*>(groups.group_of_tile)[tile.row / (2 * kTileRows)];
    tile.batch = Config::rank() == 0 ? pair.x : pair.y;
    if (pair.x == pair.y) {
      product.operands.load(stage, tile, width, k, full);
    } else {
      product.operands.template load<false>(stage, tile, width, k, full);
    }
  }
};

/// The problem's batch counts the groups, along which only W has a stride. Its rows are those that
/// A and the results have room for.
template <Tuning kTuning, typename Op>
int run_grouped(const Op& op, const Problem& problem, const Groups& groups,
                const hawkeye_call* call) {
  using Grouped = GroupedProduct<Op, kTuning>;
  Grouped grouped{{op}, groups};
  Problem flat = problem;
  flat.batch = 1;
  auto& product = grouped.product;
  const int clusters = product.resident_clusters(kernel<Grouped>);
  if (problem.a.batch_stride != 0 || problem.rows % kTileRows != 0 ||
      !product.describe(flat, clusters, nullptr) || product.tiling.width != kTuning.width ||
      !product.operands.describe(problem, kTuning.width)) {
    return HAWKEYE_UNSUPPORTED;
  }
  // The plan leaves out the clusters that full groups would not need.
  Tiling& tiling = product.tiling;
  tiling.schedule.workers = min(clusters, tiling.row_tiles * tiling.column_tiles);
  return launch(kernel<Grouped>, product.launch_shape(), call, grouped);
}

}  // namespace hawkeye::families::product::sm90

#endif
