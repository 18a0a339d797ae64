// The product family's main loop on Hopper. A persistent block works on tiles of 128 rows and up to
// 256 columns, in three roles:
//
// - One producer thread fills a ring of stages by TMA. The blocks of a cluster have vertically
//   adjacent tiles, so each loads a share of W and multicasts it.
// - Two consumer warpgroups multiply 64 rows each. They round a finished tile, hand it over through
//   shared memory, and start the next.
// - Three epilogue warps run the hooks meanwhile. They may take as long as a tile does before the
//   tensor cores notice, so their loads may miss the cache. Between a consumer's own steps, GELU
//   would already stall them. A fourth warpgroup cannot be had: the widest wgmma needs more than
//   the 128 registers that it would leave at launch.
//
// Idle clusters help with the last round (pipeline/split_schedule.h). With FP8 operands, a cluster
// whose sums outgrew the accumulator makes a second pass (product/sm90/fp8_growth.h).
//
// Operands is like the class in product/sm90/operands.h, and Epilogue like Product in
// product/sm90/tiled.h.
#ifndef HAWKEYE_PRODUCT_SM90_MAINLOOP_H
#define HAWKEYE_PRODUCT_SM90_MAINLOOP_H

#include <hawkeye/product/sm90/consumer.h>
#include <hawkeye/sm90/kernel_order.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye::families::product::sm90 {

constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;

/// Every other round runs backwards along K, to start on what the last one left in L2.
__device__ inline bool runs_backwards(const Tiling& tiling, int tile) {
  return tile / tiling.schedule.workers % 2;
}

/// By the producer, at the end: the block must outlive the other blocks' last arrivals.
template <int kCluster>
__device__ __forceinline__ void drain(Shared<kCluster>& shared, Position at, int stages) {
#pragma unroll 1
  for (int i = 0; i < stages; ++i, at.advance(stages)) shared.ring.wait_empty(at);
}

template <typename Config, typename Operands>
__device__ __forceinline__ void produce(const Tiling& tiling, const Operands& operands,
                                        bool first_pass, Shared<Config::kCluster>& shared,
                                        Position& at) {
  const int bytes = stage_bytes(tiling.width), stages = stage_count(tiling.width);
  for (int position = 0;; ++position) {
    const WorkItem item = tiling.item(Config::worker(), position, first_pass);
    if (item.kind == WorkItem::kDone) break;
    const Tile tile = tiling.locate<Config>(item.tile);
    const bool backwards = runs_backwards(tiling, item.tile);
    if (position == 0) follow_previous_kernel();  // The divisions above overlap its end.
#pragma unroll 1
    for (int step = item.first_step; step < item.first_step + item.steps;
         ++step, at.advance(stages)) {
      const int k = (backwards ? tiling.schedule.steps - 1 - step : step) * Config::kStepDepth;
      Mbarrier& full = shared.ring.acquire(at, bytes);
      const uint32_t a = shared_address(shared.stages) + at.stage * bytes;
      operands.load(Stage{a, a + kTileRows * kStepBytes}, tile, tiling.width, k, full);
    }
  }
}

/// The waiting between helpers and owners, by an epilogue warp with nothing else to do.
template <typename Config>
__device__ __forceinline__ void pass_pieces(const Tiling& tiling,
                                            Shared<Config::kCluster>& shared) {
  const int helpers = tiling.schedule.helpers, split_tiles = tiling.schedule.split_tiles();
  if (Config::worker() < helpers) {
    for (int i = Config::worker() + lane_index() * helpers; i < split_tiles; i += 32 * helpers) {
      shared.pieces_saved.wait(0);
      tiling.piece<Config>(i).handoff.send();
    }
  } else if (split_tiles > 0 && lane_index() == 0) {
    tiling.piece<Config>(Config::worker() - helpers).handoff.receive();
    shared.piece_received.arrive();
  }
}

template <typename Config, typename Epilogue>
__device__ __forceinline__ void finish_tile(const Tiling& tiling, const Epilogue& epilogue,
                                            const Tile& tile, int warp,
                                            Shared<Config::kCluster>& shared) {
  const int end = tile.column + tiling.width / Config::kWeights;
  const int wanted = tiling.rows_in<Config>(tile);
#pragma unroll 1
  for (int column = tile.column; column < end; column += Config::kHalfColumns) {
    const int columns = min(Config::kHalfColumns, tile.end_column - column);
    const int rows = columns > 0 ? wanted : 0;
    StagingTurns::wait_filled();
#pragma unroll 1
    for (uint32_t row = warp * kWarpRows; static_cast<int>(row) < rows;
         row += kEpilogueWarps * kWarpRows) {
      epilogue.finish(
          tile, Staged{shared.staged(row), tile.row + static_cast<int>(row), column, columns});
      __syncwarp();
    }
    epilogue.settle();
    StagingTurns::mark_free();
  }
}

/// One pass of an epilogue warp over its cluster's tiles.
template <typename Config, typename Epilogue>
__device__ __forceinline__ void finish_tiles(const Tiling& tiling, const Epilogue& epilogue,
                                             bool first_pass, int warp,
                                             Shared<Config::kCluster>& shared) {
  WorkItem item = tiling.item(Config::worker(), 0, first_pass);
  for (int position = 1; item.kind != WorkItem::kDone; ++position) {
    const WorkItem next = tiling.item(Config::worker(), position, first_pass);
    const Tile tile = tiling.locate<Config>(item.tile);
    if (item.kind != WorkItem::kPiece) epilogue.prefetch(tile, 32 * warp + lane_index());
    if (next.kind == WorkItem::kDone) {
      if (first_pass && warp == 0) pass_pieces<Config>(tiling, shared);
      __syncwarp();
      named_barrier_sync(kEpilogueBarrier, kEpilogueThreads);  // A hand-over empties L1.
      if (item.kind != WorkItem::kPiece) epilogue.warm(tile, 32 * warp + lane_index());
    } else if (item.kind != WorkItem::kPiece) {
      __syncwarp();
      finish_tile<Config>(tiling, epilogue, tile, warp, shared);
    }
    item = next;
  }
}

/// Nothing hides the last tile's epilogue, so the consumers' eight warps run it, each on its own
/// rows.
template <typename Config, typename Epilogue>
__device__ __forceinline__ void finish_last_tile(const Tiling& tiling, const Epilogue& epilogue,
                                                 const Tile& tile, const ConsumerState& state,
                                                 Shared<Config::kCluster>& shared) {
  const int row = state.warp * kWarpRows;
  if (row >= tiling.rows_in<Config>(tile)) return;
#pragma unroll 1
  for (int column = tile.column; column < tile.end_column; column += Config::kHalfColumns) {
    if (column > tile.column) {
#pragma unroll
      for (int slot = 0; slot < Slots::kCount; ++slot) state.slots.stage(slot);
    }
    __syncwarp();
    const int columns = min(Config::kHalfColumns, tile.end_column - column);
    epilogue.finish(tile, Staged{shared.staged(row), tile.row + row, column, columns});
    epilogue.settle();
    __syncwarp();
  }
}

/// For every thread of the cluster, after the first pass: whether any warp wants a second.
template <int kCluster>
__device__ __forceinline__ bool vote_to_repeat(Shared<kCluster>& shared, bool wanted) {
  if (__any_sync(kAllLanes, wanted)) {
    const uint32_t flag =
        mapa(shared_address(const_cast<int*>(&shared.repeat)), lane_index() % kCluster);
    asm volatile("st.shared::cluster.u32 [%0], 1; fence.acq_rel.cluster;" ::"r"(flag) : "memory");
  }
  cluster_sync_relaxed();
  return __any_sync(kAllLanes, shared.repeat);
}

/// Calls `pass(first)`, which returns whether it wants a second. For every thread.
template <typename Config, typename Pass>
__device__ __forceinline__ void make_passes(Shared<Config::kCluster>& shared, Pass pass) {
#pragma unroll 1
  for (bool first = true;; first = false) {
    const bool wanted = pass(first);
    if (!Config::kFp8 || !first || !vote_to_repeat(shared, wanted)) break;
    tma_store_wait();  // If the epilogue stores by TMA, the second pass's stores must land last.
  }
}

/// Runs the Consumer that is compiled for the tiling's width.
template <typename Config, int kWidth = kWidest>
__device__ __forceinline__ bool consume(const Tiling& tiling, bool first_pass, ConsumerState& state,
                                        Shared<Config::kCluster>& shared) {
  if constexpr (kWidth < kNarrowest) {
    __builtin_unreachable();
  } else {
    if constexpr (Config::has_width(kWidth)) {
      if (tiling.width == kWidth)
        return Consumer<Config, kWidth>(tiling, shared, state).run(first_pass);
    }
    return consume<Config, kWidth - kWidthUnit>(tiling, first_pass, state, shared);
  }
}

/// For every thread. Returns once the barriers are ready.
template <typename Config, typename Operands>
__device__ __forceinline__ Shared<Config::kCluster>& set_up_early(const Operands& operands) {
  auto& shared = dynamic_shared<Shared<Config::kCluster>>();
  if (threadIdx.x == 0) {
    shared.ring.init();
    shared.pieces_saved.init(32 * kConsumerWarps);
    shared.piece_received.init(1);
    shared.repeat = 0;
    fence_mbarrier_init();
  } else if (threadIdx.x == 32) {
    operands.prefetch_maps();
  }
  cluster_sync_relaxed();
  return shared;
}

/// The same, once the previous kernel has ended too. `multiply` waits for that itself.
template <typename Config, typename Operands>
__device__ __forceinline__ Shared<Config::kCluster>& set_up(const Operands& operands) {
  auto& shared = set_up_early<Config>(operands);
  follow_previous_kernel();
  return shared;
}

/// The rest of the kernel, for every thread.
template <typename Config, typename Operands, typename Epilogue>
__device__ __forceinline__ void multiply(const Tiling& tiling, const Operands& operands,
                                         const Epilogue& epilogue,
                                         Shared<Config::kCluster>& shared) {
  constexpr int kConsumerRegisters = Config::kFp8 ? 208 : 200;
  if (warpgroup_index() > 0) {
    setmaxnreg_increase<kConsumerRegisters>();
    const int warp = warp_index() - 4;
    ConsumerState state{warp, Slots(shared.staged(warp * kWarpRows))};
    // Found now, while there is nothing else to do.
    const int last = tiling.schedule.last_tile(Config::worker());
    if (last >= 0 && lane_index() == 0) shared.last_tiles[warp] = tiling.locate<Config>(last);
    __syncwarp();
    follow_previous_kernel();
    make_passes<Config>(shared, [&](bool first) __attribute__((always_inline)) {
      if (consume<Config>(tiling, first, state, shared))
        finish_last_tile<Config>(tiling, epilogue, Tile{shared.last_tiles[warp]}, state, shared);
      return state.outgrown;
    });
  } else {
    setmaxnreg_decrease<504 - kConsumers * kConsumerRegisters>();
    const int warp = warp_index();
    Position at;
    if (warp < kEpilogueWarps) {
      StagingTurns::mark_free();
      follow_previous_kernel();
    }
    make_passes<Config>(shared, [&](bool first) __attribute__((always_inline)) {
      if (warp < kEpilogueWarps) {
        finish_tiles<Config>(tiling, epilogue, first, warp, shared);
      } else if (elect_one()) {
        produce<Config>(tiling, operands, first, shared, at);
      }
      __syncwarp();
      return false;
    });
    if (warp == kEpilogueWarps && elect_one()) drain(shared, at, stage_count(tiling.width));
  }
}

template <typename Config>
LaunchShape launch_shape(int clusters, bool overlap_previous) {
  return {static_cast<unsigned>(Config::kCluster * clusters), kThreads,
          sizeof(Shared<Config::kCluster>), Config::kCluster, overlap_previous};
}

template <typename Config, typename Kernel>
int resident_clusters(Kernel kernel) {
  return max(1, resident_blocks(kernel, launch_shape<Config>(1, false)) / Config::kCluster);
}

}  // namespace hawkeye::families::product::sm90

#endif
