// Causal attention on Hopper: what a block shares, and the four warps that move its data.
// attention/sm90/mainloop.h has the warpgroups that compute.
#ifndef HAWKEYE_ATTENTION_SM90_PIPELINE_H
#define HAWKEYE_ATTENTION_SM90_PIPELINE_H

#include <hawkeye/attention/jobs.h>
#include <hawkeye/pipeline/stages.h>
#include <hawkeye/sm90/tma.h>
#include <hawkeye/sm90/warpgroup.h>

namespace hawkeye::flash {

constexpr int kPanelWidth = 64;
constexpr int kPanelBytes = kTile * kPanelWidth * 2;
constexpr int kConsumerWarps = 8;
constexpr int kClaimAhead = 2;  // Tiles of keys left to load when a block claims its next job.

/// The Config of the templates below. A buffer is 32 KB: one tile, or two narrow ones.
template <int kHeadDim, bool kHasGates, int kKeyBuffers>
struct Variant {
  static constexpr int kDim = kHeadDim;
  static constexpr bool kGated = kHasGates;
  static constexpr int kKeyStages = kKeyBuffers * 128 / kDim;
  static constexpr int kValueStages = 2 * 128 / kDim;
};

struct Problem {
  CUtensorMap q, k, v, out;  ///< Axes: dim, step, head, batch.
  JobList jobs;
  float scale;        ///< From q . k to bits.
  unsigned* claimed;  ///< Counts jobs past each block's first. The kernel before zeroes it.
};

template <int kDim>
struct alignas(1024) Tile {
  static constexpr int kPanels = kDim / kPanelWidth;
  unsigned char panels[kPanels][kPanelBytes];

  __device__ uint32_t address() const { return shared_address(panels); }

  __device__ void load(const CUtensorMap& map, const Job& job, int tile, Mbarrier& full,
                       Evict evict) {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      tma_load(address() + panel * kPanelBytes, map,
               {panel * kPanelWidth, tile * kTile, job.head, job.batch}, full, evict);
    }
  }
};

template <int kStages>
using StageBarriers = StageRing<kStages, kConsumerWarps>;

/// Jobs alternate between two slots. A slot's tile holds first the queries, then the output.
struct JobSlot {
  Job job;
  Mbarrier posted;    // Scheduler: `job` is written.
  Mbarrier loaded;    // Scheduler and TMA: so are the queries, if the job has any.
  Mbarrier computed;  // Consumer warps: the output is in the tile.
  Mbarrier stored;    // Storer: the slot is free.
};

template <typename Config>
struct Shared {
  Tile<Config::kDim> queries[2], keys[Config::kKeyStages], values[Config::kValueStages];
  // Gates land with their keys but are read after those are freed, so their ring is one longer.
  GateTile gates[Config::kKeyStages + 1];
  StageBarriers<Config::kKeyStages> key_ring;
  StageBarriers<Config::kValueStages> value_ring;
  JobSlot slots[2];
  Mbarrier nearly_done;  // Key loader, once per job: time to claim the next.

  __device__ void init() {
    key_ring.init();
    value_ring.init();
    for (JobSlot& slot : slots) {
      slot.posted.init(1);
      slot.loaded.init(1);
      slot.computed.init(kConsumerWarps);
      slot.stored.init(1);
    }
    nearly_done.init(1);
    fence_mbarrier_init();
  }

  __device__ Job wait_for_job(Ring<2> at) {
    slots[at.stage].posted.wait(at.phase);
    return slots[at.stage].job;
  }
};

/// A whole warp. It claims each job as late as it can, which is what balances the blocks.
template <typename Config>
__device__ inline void schedule(const Problem& problem, Shared<Config>& shared) {
  if constexpr (Config::kGated) grid_dependency_wait();
  unsigned index = blockIdx.x;
  for (Ring<2> at;; at.advance()) {
    const Job job = problem.jobs.at<Config::kGated>(index);
    JobSlot& slot = shared.slots[at.stage];
    slot.stored.wait(at.phase ^ 1);
    if (elect_one()) {
      slot.job = job;
      slot.posted.arrive();
      slot.loaded.arrive_expect_tx(job.steps > 0 ? sizeof(shared.queries[0]) : 0);
      if (job.steps > 0) {
        shared.queries[at.stage].load(problem.q, job, job.tile, slot.loaded, Evict::kFirst);
      }
    }
    if (job.steps == 0) return;
    shared.nearly_done.wait(at.stage);
    grid_dependency_wait();
    if (lane_index() == 0) index = gridDim.x + atomicAdd(problem.claimed, 1);
    index = __shfl_sync(kAllLanes, index, 0);
  }
}

/// One thread. Its ring runs on from one job into the next.
template <typename Config>
__device__ inline void load_keys(const Problem& problem, Shared<Config>& shared) {
  constexpr uint32_t kBytes = sizeof(shared.keys[0]) + (Config::kGated ? sizeof(GateTile) : 0);
  Ring<Config::kKeyStages> at;
  Ring<Config::kKeyStages + 1> gate_at;
  for (Ring<2> slot;; slot.advance()) {
    const Job job = shared.wait_for_job(slot);
    if (job.steps == 0) return;
    for (int step = 0; step < job.steps; ++step, at.advance(), gate_at.advance()) {
      if (step == max(job.steps - kClaimAhead, 0)) shared.nearly_done.arrive();
      Mbarrier& full = shared.key_ring.full[at.stage];
      shared.key_ring.empty[at.stage].wait(at.phase ^ 1);
      full.arrive_expect_tx(kBytes);
      shared.keys[at.stage].load(problem.k, job, job.tile - step, full, Evict::kNormal);
      if constexpr (Config::kGated) {
        bulk_load(shared_address(&shared.gates[gate_at.stage]),
                  problem.jobs.gates_of(job) + job.tile - step, sizeof(GateTile), full);
      }
    }
  }
}

/// One thread.
template <typename Config>
__device__ inline void load_values(const Problem& problem, Shared<Config>& shared) {
  Ring<Config::kValueStages> at;
  for (Ring<2> slot;; slot.advance()) {
    const Job job = shared.wait_for_job(slot);
    if (job.steps == 0) return;
    for (int step = 0; step < job.steps; ++step, at.advance()) {
      Mbarrier& full = shared.value_ring.full[at.stage];
      shared.value_ring.empty[at.stage].wait(at.phase ^ 1);
      full.arrive_expect_tx(sizeof(shared.values[0]));
      shared.values[at.stage].load(problem.v, job, job.tile - step, full, Evict::kNormal);
    }
  }
}

/// One thread.
template <typename Config>
__device__ inline void store_outputs(const Problem& problem, Shared<Config>& shared) {
  for (Ring<2> at;; at.advance()) {
    const Job job = shared.wait_for_job(at);
    if (job.steps == 0) return;
    shared.slots[at.stage].computed.wait(at.phase);
#pragma unroll
    for (int panel = 0; panel < Tile<Config::kDim>::kPanels; ++panel) {
      tma_store(problem.out, {panel * kPanelWidth, job.tile * kTile, job.head, job.batch},
                shared.queries[at.stage].address() + panel * kPanelBytes, Evict::kFirst);
    }
    tma_store_commit();
    tma_store_wait_read();
    shared.slots[at.stage].stored.arrive();
  }
}

/// A whole warpgroup, one role to a warp.
template <typename Config>
__device__ inline void move_data(const Problem& problem, Shared<Config>& shared) {
  const int role = warp_index() % 4;
  if (role == 0) {
    schedule(problem, shared);
  } else if (elect_one()) {
    if (role == 1) load_keys(problem, shared);
    if (role == 2) load_values(problem, shared);
    if (role == 3) store_outputs(problem, shared);
  }
}

}  // namespace hawkeye::flash

#endif
