// Several products of one A on the tiled main loop (product/sm90/mainloop.h). The loop sees one
// wide product, and each of its tiles is handed to the member that it belongs to.
#ifndef HAWKEYE_PRODUCT_SM90_TILED_TOGETHER_H
#define HAWKEYE_PRODUCT_SM90_TILED_TOGETHER_H

#include <hawkeye/product/sm90/members.h>
#include <hawkeye/product/sm90/tiled.h>

namespace hawkeye::families::product::sm90 {

template <Tuning kTuning, typename Ops>
struct TiledTogether;

/// A kernel's parameter. It is the main loop's Operands and its Epilogue.
template <Tuning kTuning, typename First, typename... Rest>
struct TiledTogether<kTuning, Together<First, Rest...>> {
  static constexpr int kCount = 1 + sizeof...(Rest);
  using Config = sm90::Config<typename First::Operand, 1, kTuning, First::kALayout, First::kWLayout,
                              Together<First, Rest...>::kPartner>;

  Members<kTuning.reread, First, Rest...> members;
  Tiling tiling;
  MemberTiles<kCount> tiles;
  int columns[kCount];
  Operands<Config> operands[kCount];

  static Tiling plan(const Problems<kCount>& problems, bool may_split) {
    const Problem& first = problems.each[0];
    return Tiling::plan_for<Config>(
        first.batch, first.rows,
        [&](int width) { return MemberTiles(problems, width).count() * width; },
        ceil_div(first.depth, Config::kStepDepth), resident_clusters<Config>(kernel<TiledTogether>),
        may_split);
  }

  static size_t workspace(const Problems<kCount>& problems) {
    return plan(problems, true).template piece_bytes<Config>();
  }

  static int run(const Together<First, Rest...>& ops, const Problems<kCount>& problems,
                 const hawkeye_call* call, void* workspace) {
    TiledTogether all{decltype(members)(ops), plan(problems, workspace != nullptr)};
    all.tiling.pieces = static_cast<Piece*>(workspace);
    all.tiles = {problems, all.tiling.width};
    for (int i = 0; i < kCount; ++i) {
      all.columns[i] = problems.each[i].columns;
      if (!all.operands[i].describe(problems.each[i], all.tiling.width)) return HAWKEYE_UNSUPPORTED;
    }
    if (!all.members.describe(problems.each)) return HAWKEYE_UNSUPPORTED;
    return launch(kernel<TiledTogether>,
                  launch_shape<Config>(all.tiling.schedule.workers, kTuning.overlap), call, all);
  }

  __device__ auto& set_up_early() const { return sm90::set_up_early<Config>(*this); }

  __device__ __forceinline__ void multiply(Shared<Config::kCluster>& shared) const {
    sm90::multiply<Config>(tiling, *this, *this, shared);
  }

  __device__ void prefetch_maps() const {
    for (const auto& each : operands) each.prefetch_maps();
  }

  __device__ void load(Stage stage, const Tile& tile, int width, int k, Mbarrier& full) const {
    operands[tiles.member_of(tile.across)].load(stage, own_tile(tile), width, k, full);
  }

  __device__ void prefetch(const Tile& tile, int thread) const {
    members.visit(tiles.member_of(tile.across), [&](const auto& op, const auto&) {
      prefetch_loads(op, tiling, own_tile(tile), thread);
    });
  }

  __device__ __forceinline__ void warm(const Tile& tile, int thread) const {
    members.visit(tiles.member_of(tile.across), [&](const auto& op, const auto&) {
      warm_loads(op, tiling, own_tile(tile), thread);
    });
  }

  __device__ __forceinline__ void finish(const Tile& tile, Staged staged) const {
    const Tile own = own_tile(tile);
    staged.column -= tile.column - own.column;
    staged.columns = min(staged.columns, own.end_column - staged.column);
    members.visit(tiles.member_of(tile.across),
                  [&]<typename Op>(const Op& op, const auto& output)
                      __attribute__((always_inline)) {
                        output.add(StagedRows<Op>(op, tiling, own, staged), own);
                      });
  }

  __device__ void settle() const {}

 private:
  /// In its member's columns.
  __device__ Tile own_tile(const Tile& tile) const {
    const int member = tiles.member_of(tile.across), across = tile.across - tiles.first[member];
    const int column = across * tiling.width;
    return {tile.batch, tile.row, column, min(column + tiling.width, columns[member]), across};
  }
};

}  // namespace hawkeye::families::product::sm90

#endif
