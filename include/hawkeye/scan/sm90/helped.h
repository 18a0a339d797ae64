// The delta rule (recurrence.h) where heads of 128 fill at most two thirds of the chip.
//
// A chunk takes longer to prepare than to scan, and both blocks of a head would prepare it. So a
// third block of the cluster does that for them. Each of its four warpgroups serves one stage of
// their ring. It sends the scores and the solver there through L2, which is faster than the
// cluster's own network.
#ifndef HAWKEYE_SCAN_SM90_HELPED_H
#define HAWKEYE_SCAN_SM90_HELPED_H

#include <hawkeye/scan/sm90/recurrence.h>

namespace hawkeye::families::scan::sm90 {

/// In the workspace.
struct Parcel {
  unsigned char scores[sizeof(ChunkTile)], solver[sizeof(ChunkTile)];
};

template <typename H>
class Helped : public Recurrence<H, 2 * kChunk, true, true> {
  using Base = Recurrence<H, 2 * kChunk, true, true>;
  using Pipeline = ScanPipeline<Helped>;

 public:
  using Base::arguments, Base::kCluster, Base::kDecays, Base::kStages;
  using typename Base::Stage;
  static constexpr int kHelpers = 1, kHelpBytes = sizeof(Parcel), kBlocks = kCluster + kHelpers;
  static constexpr int kParcels = 2 * kStages;  ///< Of one head.

  __device__ static void read_gates(Pipeline& pipeline, const ScanTask& task, int chunk) {
    const float2 sums = StepGates(task, chunk).sums(task, chunk);
    pipeline.give_gates(chunk, [&](Stage& /*stage*/) {
      if constexpr (kDecays) pipeline.notes[chunk % kStages].set(sums);
    });
  }

  __device__ static void prepare(Pipeline& pipeline, const ScanTask& task, int preparer) {
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int /*chunk*/) {
      Base::apply_features(stage, arguments(task).hooks, 1 + preparer);
    });
  }

  /// All that the third block does.
  __device__ static void help(const ScanTask& task) {
    auto& pipeline = dynamic_shared<Pipeline>();
    if (threadIdx.x == 0) pipeline.init();
    cluster_sync();
    follow_previous_kernel();
    const int group = warpgroup_index(), barrier = 1 + group, place = warp_index() % 4;
    Stage& stage = pipeline.stages[group];
    Mbarrier& loaded = pipeline.keys_loaded[group];
    const auto by_one = [&](auto act) {
      if (place == kMover && elect_one()) act();
      __syncwarp();
    };
    const auto load = [&](int chunk) {
      if (chunk >= task.chunks) return;
      loaded.arrive_expect_tx(Base::kKeyBytes);
      load_head<1>(stage.keys, task.arguments.k, task, kChunk * chunk, loaded);
      load_head<1>(stage.queries, task.arguments.q, task, kChunk * chunk, loaded);
      loaded.arrive();  // For the gates, which do not pass through this barrier here.
    };
    // The values' tile and the scores' are free here, and lie side by side.
    ChunkTile* const results = &stage.values;
    Parcel* const parcels =
        reinterpret_cast<Parcel*>(arguments(task).summaries) + blockIdx.x / kBlocks * kParcels;
    auto& gates = Base::gates_in(stage);
    const auto hand_over = [&](int chunk) {
      pipeline.scanned[group].wait(Ring<kStages>::after(chunk).phase ^ 1);
      deliver(parcels[chunk % kParcels], stage.scores, pipeline.ready[group]);
    };
    by_one([&] { load(group); });
    StepGates coming(task, group);
    const auto give_gates = [&](int chunk) {
      if (place != kGatekeeper) return;
      if constexpr (kDecays) gates.sums.pairs[lane_index()] = coming.sums(task, chunk);
      gates.strengths.set(coming.strengths(task, chunk));
      coming = StepGates(task, chunk + kStages);
    };
    give_gates(group);
    named_barrier_sync(barrier, kWarpgroupThreads);
    uint32_t phase = 0;
#pragma unroll 1
    for (int chunk = group; chunk < task.chunks; chunk += kStages, phase ^= 1) {
      const float2 strengths = gates.strengths.of_rows();
      loaded.wait(phase);
      Base::apply_features(stage, arguments(task).hooks, barrier);
      float gram[32];
      const auto load_next = [&] {
        if (place != kMover) return named_barrier_arrive(barrier + kStages, kWarpgroupThreads);
        named_barrier_sync(barrier + kStages, kWarpgroupThreads);
        by_one([&] { load(chunk + kStages); });
      };
      // Kept across the loop, the products' descriptors would not fit the registers.
      const Fragments<4> scores =
          Base::find_products(gram, at_opaque_address(stage), gates.sums, load_next);
      const uint4 diagonal = delta_solve::start(gram, strengths, stage.exchange);
      by_one([] { tma_store_wait(); });
      named_barrier_sync(barrier, kWarpgroupThreads);
      by_one([&] {
        if (chunk >= kStages) hand_over(chunk - kStages);  // Not sooner: its store takes long.
      });
      give_gates(chunk + kStages);
      Fragments<4> solver;
      delta_solve::finish(solver.step, diagonal, strengths, stage.exchange);
      store_tile(results[0], scores);
      store_tile(results[1], solver);
      fence_proxy_async();
      named_barrier_sync(barrier, kWarpgroupThreads);
      by_one([&] {
        bulk_store(parcels + chunk % kParcels, shared_address(results), sizeof(Parcel));
        tma_store_commit();
        if (chunk + kStages < task.chunks) return;
        tma_store_wait();
        hand_over(chunk);
      });
    }
    // The block must outlive its copies, and the last arrivals on its barriers.
    pipeline.scanned[group].wait(phase ^ 1);
  }

 private:
  /// Warps of a helping warpgroup. They do their errands while the others finish the solve.
  static constexpr int kGatekeeper = 0, kMover = 1;

  /// Lane l has steps 2 l and 2 l + 1 of a chunk. Nothing waits for the loads before their use.
  class StepGates {
   public:
    __device__ StepGates(const ScanTask& task, int chunk) {
      const H& hooks = arguments(task).hooks;
      const auto at = [&](int offset) { return Base::nearest(task, chunk, offset); };
      strengths_ = {hooks.strength(at(2 * lane_index())), hooks.strength(at(2 * lane_index() + 1))};
      if constexpr (kDecays)
        logs_ = {hooks.log_decay(at(2 * lane_index())), hooks.log_decay(at(2 * lane_index() + 1))};
    }

    __device__ float2 sums(const ScanTask& task, int chunk) const {
      return DecaySums::add_up(inside(logs_, task, chunk));
    }

    __device__ float2 strengths(const ScanTask& task, int chunk) const {
      return inside(strengths_, task, chunk);
    }

   private:
    __device__ static float2 inside(float2 pair, const ScanTask& task, int chunk) {
      const int left = task.arguments.steps - kChunk * chunk - 2 * lane_index();
      return {left > 0 ? pair.x : 0, left > 1 ? pair.y : 0};
    }

    float2 strengths_, logs_ = {};
  };

  /// To the twins of `to` and `full`, in both blocks that scan.
  __device__ static void deliver(const Parcel& parcel, ChunkTile& to, Mbarrier& full) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(&to)),
        "l"(&parcel), "n"(kHelpBytes), "r"(full.address()), "h"(uint16_t{0b011})
        : "memory");
  }
};

template <typename Op, typename Arguments>
__global__ void __launch_bounds__(kScanThreads, 1)
    helped_scan(const __grid_constant__ Arguments in) {
  const unsigned rank = blockIdx.x % Op::kBlocks, first = blockIdx.x / Op::kBlocks * Op::kCluster;
  if (rank < Op::kCluster) {
    run_scan<Op>(in, first + rank);
  } else {
    Op::help(ScanTask(in, first));
  }
}

}  // namespace hawkeye::families::scan::sm90

#endif
