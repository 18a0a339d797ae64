// The pipeline of a chunked scan on Hopper, over [batch, time, head, dim] BF16 tensors.
//
// A block owns 64 value columns of one head, and walks through time a chunk at a time:
//   one thread      loads q, k and v into a ring of stages, and stores the outputs;
//   three warps     take turns to read the gates, if there are any;
//   two warpgroups  prepare all that does not depend on the state, running ahead;
//   one warpgroup   scans. It holds the state transposed, [value, key], as a wgmma accumulator,
//                   which is also the layout of an A operand: the state never leaves registers.
// A chunk's output overwrites its values in the stage.
//
// `Op` supplies:
//   Stage                      shared memory per chunk, with a ChunkTile `values`
//   kStages, kCluster          the ring's length; blocks that share one read of q and k
//   kPreparers                 warpgroups that prepare each chunk: 2, or 1 if they take turns
//   kOutputs                   false for a pass that only sums each segment (scan/sm90/additive.h)
//   kInOrder                   present if that pass must go forwards too
//   kBesidePrevious            present if it may run beside the scan before it, which has the same
//                              inputs. scan() then waits for that one before it ends
//   chunk_in_time()            present if the scan takes the chunks in another order than time's
//   kKeyBytes, load_keys()     the copies of q and k
//   prepare(), scan()          the two roles
//   kHasGates, read_gates()    optional: the role of the three warps
//   Notes                      optional: a little more for each stage, with no tile's alignment
//   kHelpers, kHelpBytes       optional: further blocks of the cluster, which also learn when a
//                              stage is free, and what they then copy into it
#ifndef HAWKEYE_SCAN_SM90_MAINLOOP_H
#define HAWKEYE_SCAN_SM90_MAINLOOP_H

#include <hawkeye/cuda/launch.h>
#include <hawkeye/scan/call.h>
#include <hawkeye/scan/sm90/tile.h>
#include <hawkeye/sm90/kernel_order.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye {

struct ScanArguments {
  CUtensorMap q, k, v, out;
  const uint16_t* gates;  ///< BF16 [batch, time, head], for an op that has them.
  float* sums;            ///< Per segment and block, for a sequence that is split.
  int steps, heads;
  int tiles_per_head;
  int segment_chunks;
};

/// A block's share. blockIdx.x counts tiles of value columns, and blockIdx.y segments of time.
struct ScanTask {
  const ScanArguments& arguments;
  int batch, tile, head, first_chunk, chunks;

  __device__ explicit ScanTask(const ScanArguments& all, unsigned block = blockIdx.x)
      : arguments(all) {
    const int tiles = all.heads * all.tiles_per_head;
    batch = block / tiles;
    tile = block % tiles;
    head = tile / all.tiles_per_head;
    first_chunk = blockIdx.y * all.segment_chunks;
    chunks = min(all.segment_chunks, ceil_div(all.steps, kChunk) - first_chunk);
  }
};

template <typename Op>
concept ReadsGates = Op::kHasGates;

template <typename Op>
concept IsHelped = Op::kHelpers > 0;

template <typename Op>
struct NotesOf {
  struct Type {};
};

template <typename Op>
  requires requires { typename Op::Notes; }
struct NotesOf<Op> {
  using Type = typename Op::Notes;
};

/// Each barrier has one phase per use of its stage. No stage needs an "empty" barrier: the next
/// loads are issued only after `scanned`.
template <typename Op>
struct ScanPipeline {
  // Warpgroups that take turns must each see every phase of their stages.
  static_assert(Op::kPreparers == 2 || Op::kStages % 2 == 0);

  typename Op::Stage stages[Op::kStages];
  Mbarrier keys_loaded[Op::kStages];  ///< Their copy, and an arrival for the gates.
  Mbarrier ready[Op::kStages];        ///< The values' copy, and one arrival per preparing warp.
  Mbarrier scanned[Op::kStages];      ///< One arrival per scanning warp of the cluster.
  typename NotesOf<Op>::Type notes[Op::kStages];

  /// By a warp: calls write(stage) once the chunk's stage is free, for the preparers to read.
  __device__ void give_gates(int chunk, auto write) {
    const auto at = Ring<Op::kStages>::after(chunk);
    scanned[at.stage].wait(at.phase ^ 1);
    write(stages[at.stage]);
    __syncwarp();
    if (lane_index() == 0) keys_loaded[at.stage].arrive();
  }

  /// Calls body(stage, chunk) on this warpgroup's chunks as their keys arrive.
  template <typename Body>
  __device__ void prepare_each(const ScanTask& task, int preparer, Body body) {
    constexpr int kStride = 2 / Op::kPreparers;
    for (int chunk = preparer % kStride; chunk < task.chunks; chunk += kStride) {
      const auto at = Ring<Op::kStages>::after(chunk);
      keys_loaded[at.stage].wait(at.phase);
      body(stages[at.stage], chunk);
      fence_proxy_async();
      __syncwarp();
      if (lane_index() == 0) ready[at.stage].arrive();
    }
  }

  /// Waits until a chunk can be scanned.
  __device__ typename Op::Stage& acquire(int chunk) {
    const auto at = Ring<Op::kStages>::after(chunk);
    ready[at.stage].wait(at.phase);
    return stages[at.stage];
  }

  /// Whether `acquire` would not have to wait. If so, it need not be called.
  __device__ bool is_ready(int chunk) {
    const auto at = Ring<Op::kStages>::after(chunk);
    int ended;
    asm volatile(
        "{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, "
        "p;}"
        : "=r"(ended)
        : "r"(ready[at.stage].address()), "r"(at.phase)
        : "memory");
    return ended;
  }

  /// Once this warp's wgmmas on the chunk are done, and its output is written.
  __device__ void release(uint32_t chunk) {
    __syncwarp();
    Mbarrier& barrier = scanned[chunk % Op::kStages];
    if constexpr (Op::kCluster == 1) {
      if (lane_index() == 0) barrier.arrive();
    } else if constexpr (IsHelped<Op>) {
      if (lane_index() < Op::kCluster + Op::kHelpers) barrier.arrive_at(lane_index());
    } else {
      if (lane_index() < Op::kCluster) barrier.arrive_at(lane_index());
    }
  }

  __device__ void init() {
    for (int stage = 0; stage < Op::kStages; ++stage) {
      keys_loaded[stage].init(1 + ReadsGates<Op>);
      ready[stage].init(1 + 4 * Op::kPreparers);
      scanned[stage].init(4 * Op::kCluster);
    }
    fence_mbarrier_init();
  }

  /// By one thread. It outlasts every `scanned` phase, so the block outlives its cluster's
  /// accesses.
  __device__ void move_chunks(const ScanTask& task) {
    const ScanArguments& arguments = task.arguments;
    // Sums go backwards, which leaves in L2 what the next pass reads first.
    constexpr bool kForwards = Op::kOutputs || requires { Op::kInOrder; };
    const auto first_step = [&](int chunk) {
      const int place = task.first_chunk + (kForwards ? chunk : task.chunks - 1 - chunk);
      if constexpr (requires { Op::chunk_in_time(task, place); }) {
        return kChunk * Op::chunk_in_time(task, place);
      } else {
        return kChunk * place;
      }
    };
#pragma unroll 1
    for (int next = 0; next < task.chunks + Op::kStages; ++next) {
      const auto at = Ring<Op::kStages>::after(next);
      auto& stage = stages[at.stage];
      const uint32_t values = shared_address(&stage.values);
      if (next >= Op::kStages) {
        scanned[at.stage].wait(at.phase ^ 1);
        fence_proxy_async();  // For the scanning warps' writes, off their critical path.
        if constexpr (Op::kOutputs) {
          tma_store(arguments.out, {kChunk * task.tile, first_step(next - Op::kStages), task.batch},
                    values);
          tma_store_commit();
        }
      }
      if (next >= task.chunks) continue;
      keys_loaded[at.stage].arrive_expect_tx(Op::kKeyBytes);
      Op::load_keys(stage, task, first_step(next), keys_loaded[at.stage]);
      tma_store_wait_read();
      uint32_t bytes = sizeof(ChunkTile);
      if constexpr (IsHelped<Op>) bytes += Op::kHelpBytes;
      ready[at.stage].arrive_expect_tx(bytes);
      tma_load(values, arguments.v, {kChunk * task.tile, first_step(next), task.batch},
               ready[at.stage]);
    }
    tma_store_wait_read();
  }
};

/// Loads a head's columns of q or k. In a cluster, each block fetches one tile for both.
template <int kCluster, int kTiles>
__device__ inline void load_head(ChunkTile (&tiles)[kTiles], const CUtensorMap& map,
                                 const ScanTask& task, int step, Mbarrier& loaded) {
  if constexpr (kCluster == 1) {
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      tma_load(shared_address(&tiles[i]), map,
               {kChunk * (kTiles * task.head + i), step, task.batch}, loaded);
    }
  } else {
    static_assert(kCluster == kTiles);
    tma_load_multicast(shared_address(&tiles[task.tile % kTiles]), map,
                       {kChunk * task.tile, step, task.batch}, loaded, (1 << kCluster) - 1);
  }
}

constexpr int kScanThreads = 4 * kWarpgroupThreads;

/// All that a block does, in a kernel with the launch bounds of chunk_scan.
template <typename Op>
__device__ __forceinline__ void run_scan(const ScanArguments& arguments, unsigned block) {
  static_assert(sizeof(ScanPipeline<Op>) <= 227 * 1024);
  auto& pipeline = dynamic_shared<ScanPipeline<Op>>();
  const ScanTask task(arguments, block);
  if (threadIdx.x == 0) pipeline.init();
  if (threadIdx.x == 32) {
    prefetch_tensor_map(arguments.q);
    prefetch_tensor_map(arguments.k);
    prefetch_tensor_map(arguments.v);
  }
  if constexpr (Op::kCluster > 1) {
    cluster_sync();
  } else {
    __syncthreads();
  }
  // A pass after the segments' sums may start beside them, and waits only where it reads them.
  // So no block of the sums may end without this wait.
  if constexpr (requires { Op::kBesidePrevious; }) {
    grid_launch_dependents();
  } else if (!Op::kOutputs || gridDim.y == 1) {
    follow_previous_kernel();
  }

  const int role = warpgroup_index();
  if (role == 0) {
    setmaxnreg_decrease<40>();
    if (warp_index() == 0) {
      if (elect_one()) pipeline.move_chunks(task);
    } else if constexpr (ReadsGates<Op>) {
#pragma unroll 1
      for (int chunk = warp_index() - 1; chunk < task.chunks; chunk += 3)
        Op::read_gates(pipeline, task, chunk);
    }
  } else if (role == 3) {
    setmaxnreg_increase<232>();
    Op::scan(pipeline, task);
  } else {
    setmaxnreg_decrease<120>();
    Op::prepare(pipeline, task, role - 1);
  }
}

/// `Arguments` may derive from ScanArguments.
template <typename Op, typename Arguments = ScanArguments>
__global__ void __launch_bounds__(kScanThreads, 1)
    chunk_scan(const __grid_constant__ Arguments arguments) {
  run_scan<Op>(arguments, blockIdx.x);
}

/// Loads fill a ragged tail with zeros, which add nothing to the state, and stores skip it.
[[nodiscard]] inline bool describe_chunks(CUtensorMap& map, const hawkeye_tensor& tensor) {
  const int64_t* shape = tensor.shape;
  const int width = shape[3] < kChunk ? static_cast<int>(shape[3]) : kChunk;
  return encode_tensor_map(map, TensorLayout<3>{.data = tensor.data,
                                                .element_bytes = 2,
                                                .sizes = {shape[2] * shape[3], shape[1], shape[0]},
                                                .box = {width, kChunk, 1},
                                                .swizzle = static_cast<Swizzle>(2 * width)});
}

/// Describes a call as a single segment.
[[nodiscard]] inline bool describe_scan(ScanArguments& arguments, const hawkeye_tensor& q,
                                        const hawkeye_tensor& k, const hawkeye_tensor& v,
                                        const hawkeye_tensor& out) {
  arguments.steps = static_cast<int>(v.shape[1]);
  arguments.heads = static_cast<int>(v.shape[2]);
  arguments.tiles_per_head = static_cast<int>(v.shape[3] / kChunk);
  arguments.segment_chunks = ceil_div(arguments.steps, kChunk);
  return describe_chunks(arguments.q, q) && describe_chunks(arguments.k, k) &&
         describe_chunks(arguments.v, v) && describe_chunks(arguments.out, out);
}

[[nodiscard]] inline bool describe_scan(ScanArguments& arguments, const hawkeye_call* call) {
  return describe_scan(arguments, call->in[0], call->in[1], call->in[2], call->out[0]);
}

template <typename Op>
LaunchShape scan_shape(dim3 grid) {
  return {.grid = grid,
          .block = kScanThreads,
          .shared_bytes = sizeof(ScanPipeline<Op>),
          .cluster = Op::kCluster,
          .overlap_previous = true};
}

template <typename Op, typename Arguments>
int launch_scan_grid(const hawkeye_call* call, const Arguments& arguments, dim3 grid) {
  return launch(chunk_scan<Op, Arguments>, scan_shape<Op>(grid), call, arguments);
}

template <typename Op>
int launch_scan(const hawkeye_call* call, const ScanArguments& arguments, int segments = 1) {
  return launch_scan_grid<Op>(call, arguments, dim3(scan_blocks(call), segments));
}

}  // namespace hawkeye

#endif
