// Causal linear attention as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// Per chunk, with S the sum of k^T v over all earlier chunks:
//   out = (q S + tril(q k^T) v) / sqrt(D),   S += k^T v.
// DRAM is the bottleneck, so S stays in registers and each tensor crosses the bus once. A head of
// 128 values is split over two blocks to fill the SMs. scan/sm90/mainloop.h has the roles and
// barriers, and scan/sm90/additive.h the products that involve S.
//
// Each gradient is the same scan with other tensors in the roles of q, k and v. With g upstream:
//   grad_q = scan(g, v, k),   grad_k = scan(v, g, q),   grad_v = scan(k, q, g),
// the last two backwards in time. One launch runs a head's three scans side by side, so that they
// can share their reads through L2, and 7 tensors cross the bus instead of 12. For that, grad_q
// must go backwards too. It takes groups of chunks from last to first, and starts each from the
// state that the forward pass saved there.
#include <hawkeye/hooks/gradients.h>
#include <hawkeye/scan/sm90/additive.h>
#include <hawkeye/scan/sm90/saved_state.h>

namespace {

using namespace hawkeye;

constexpr bool kMulticast = true;  // tune: false, true
constexpr int kIdlePercent = 60;   // tune: 45, 60
// Chunks between saved states. With 0 none is saved, and grad_q goes forwards, sharing no reads.
constexpr int kSavedEvery = 8;  // tune: 0, 4, 8, 16
// Whether a head's three scans run side by side, or all heads' first scans come first.
constexpr bool kSideBySide = true;  // tune: false, true

constexpr bool kSaves = kSavedEvery > 0;
constexpr int kGroup = kSaves ? kSavedEvery : 1;
constexpr int kGradients = 3;

template <int kDim, bool kWithOutputs>
struct LinearAttention {
  static constexpr int kTiles = kDim / kChunk;
  static constexpr bool kOutputs = kWithOutputs;
  static constexpr int kStages = 4;
  static constexpr int kCluster = kMulticast ? kTiles : 1;
  static constexpr int kPreparers = 1;
  static constexpr int kFeatures = kDim;
  static constexpr int kSumFloats = kChunk * kFeatures;
  static constexpr int kKeyBytes = (kOutputs ? 2 : 1) * kTiles * sizeof(ChunkTile);

  struct Stage {
    ChunkTile queries[kTiles], keys[kTiles], values, scores;
  };

  __device__ static void load_keys(Stage& stage, const ScanTask& task, int step, Mbarrier& loaded) {
    load_head<kCluster>(stage.keys, task.arguments.k, task, step, loaded);
    if constexpr (kOutputs) {
      load_head<kCluster>(stage.queries, task.arguments.q, task, step, loaded);
    }
  }

  __device__ static void prepare(auto& pipeline, const ScanTask& task, int preparer,
                                 bool backwards = false) {
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int) {
      if constexpr (kOutputs) {
        float scores[32];
        wgmma_fence();
        issue_product(scores, stage.queries, stage.keys);
        wgmma_commit();
        wgmma_wait<0>();
        fence_registers(scores);
        backwards ? mask_part<ChunkPart::kPast>(scores) : mask_future(scores);
        store_tile(stage.scores, to_fragments(scores));
      }
    });
  }

  __device__ static uint64_t queries(const Stage& stage, int k) {
    return along_columns(stage.queries, k);
  }
  __device__ static uint64_t keys(const Stage& stage, int k) { return along_time(stage.keys, k); }

  __device__ static Fragments<4> scaled(const Stage&, const float (&out)[32]) {
    return to_fragments(out, 1.0f / sqrtf(kDim));
  }

  __device__ static void scan(ScanPipeline<LinearAttention>& pipeline, const ScanTask& task) {
    additive_scan(pipeline, task);
  }
};

/// Groups count from the end of time. All but the last start from a saved state.
__host__ __device__ int saved_groups(int64_t steps) {
  return kSaves ? static_cast<int>((steps - 1) / (kGroup * kChunk)) : 0;
}

enum class Order { kForwards, kBackwards, kByGroups };

struct TrainingArguments : ScanArguments {
  void* saved;  ///< SavedState [batch, head, group]
  Order order;
};

__device__ const TrainingArguments& training(const ScanTask& task) {
  return static_cast<const TrainingArguments&>(task.arguments);
}

__device__ int last_chunk(const ScanTask& task) { return (task.arguments.steps - 1) / kChunk; }

template <int kDim>
__device__ SavedState<kDim>& saved_state(const ScanTask& task, int group) {
  const TrainingArguments& in = training(task);
  const int64_t sequence = task.batch * in.heads + task.head;
  return static_cast<SavedState<kDim>*>(in.saved)[sequence * saved_groups(in.steps) + group];
}

/// The forward pass, where a backward pass may follow.
template <int kDim>
struct SavingScan : LinearAttention<kDim, true> {
  __device__ static void scan(ScanPipeline<SavingScan>& pipeline, const ScanTask& task) {
    scan_segment(pipeline, task, [&](int chunk, auto&, auto& rounded) {
      const int place = task.first_chunk + chunk, later = last_chunk(task) - place;
      if (place == 0 || later % kGroup != kGroup - 1) return;
      saved_state<kDim>(task, later / kGroup)
          .store_transposed(rounded, task.tile % (kDim / kChunk));
    });
  }
};

template <int kDim, bool kWithOutputs>
struct GradientScan : LinearAttention<kDim, kWithOutputs> {
  __device__ static int chunk_in_time(const ScanTask& task, int place) {
    const Order order = training(task).order;
    if (order == Order::kForwards) return place;
    if (order == Order::kBackwards) return last_chunk(task) - place;
    return max(last_chunk(task) + 1 - (place / kGroup + 1) * kGroup, 0) + place % kGroup;
  }

  __device__ static void prepare(auto& pipeline, const ScanTask& task, int preparer) {
    LinearAttention<kDim, kWithOutputs>::prepare(pipeline, task, preparer,
                                                 training(task).order == Order::kBackwards);
  }

  __device__ static void scan(ScanPipeline<GradientScan>& pipeline, const ScanTask& task) {
    if constexpr (kWithOutputs && kSaves) {
      if (training(task).order == Order::kByGroups) return scan_by_groups(pipeline, task);
    }
    additive_scan(pipeline, task);
  }

  /// A group's state is loaded while the group before it runs.
  __device__ static void scan_by_groups(ScanPipeline<GradientScan>& pipeline,
                                        const ScanTask& task) {
    const auto load = [&](int chunk) {
      const int group = (task.first_chunk + chunk) / kGroup;
      return group < saved_groups(task.arguments.steps)
                 ? saved_state<kDim>(task, group).load(task.tile % (kDim / kChunk))
                 : Fragments<kDim / 16>{};
    };
    auto next = load(0);
    scan_segment<false>(pipeline, task, [&](int chunk, auto& state, auto& rounded) {
      if (chunk % kGroup != 0) return;
      rounded = next;
      from_fragments(state, rounded);
      fence_fragments(rounded);
      fence_registers(state);
      next = load(chunk + kGroup);
    });
  }
};

/// Those of the gradients that are wanted.
struct GradientScans {
  TrainingArguments scans[kGradients];
  unsigned count;
};

template <typename Op>
__global__ void __launch_bounds__(kScanThreads, 1)
    gradient_scans(const __grid_constant__ GradientScans all) {
  const unsigned run = kSideBySide ? Op::kTiles : gridDim.x / all.count;
  const TrainingArguments& arguments = all.scans[blockIdx.x / run % all.count];
  // It needs no sums. The next pass still counts on this one to outlast the previous kernel.
  if (!Op::kOutputs && arguments.order == Order::kByGroups) return grid_dependency_wait();
  run_scan<Op>(arguments, blockIdx.x / (run * all.count) * run + blockIdx.x % run);
}

/// Whole groups, and the same whichever gradients are wanted.
Segments gradient_segments(const hawkeye_call* call) {
  const int length =
      ceil_div(plan_segments(call, kIdlePercent, kGradients).chunks, kGroup) * kGroup;
  return {static_cast<int>(ceil_div(call->in[0].shape[1], int64_t{length} * kChunk)), length};
}

size_t sums_bytes(const hawkeye_call* call, Segments segments) {
  return call->in[0].shape[3] == 64
             ? additive_scan_workspace<LinearAttention<64, false>>(call, segments)
             : additive_scan_workspace<LinearAttention<128, false>>(call, segments);
}

template <int kDim>
int run(const hawkeye_call* call) {
  return launch_additive_scan<LinearAttention<kDim, false>, LinearAttention<kDim, true>>(
      call, plan_segments(call, kIdlePercent));
}

template <int kDim>
int run_saving(const hawkeye_call* call, void* saved) {
  if constexpr (kSaves) {
    return launch_additive_scan<LinearAttention<kDim, false>, SavingScan<kDim>>(
        call, plan_segments(call, kIdlePercent), TrainingArguments{{}, saved, Order::kForwards});
  } else {
    return run<kDim>(call);
  }
}

template <typename Op>
int launch_gradients(const hawkeye_call* call, const GradientScans& all, int segments) {
  return launch(gradient_scans<Op>, scan_shape<Op>(dim3(all.count * scan_blocks(call), segments)),
                call, all);
}

template <int kDim>
int run_backward(const hawkeye_call* call, const hawkeye_gradients* gradients) {
  const hawkeye_tensor *q = call->in, *k = q + 1, *v = q + 2, *g = gradients->grad_out;
  const hawkeye_tensor* const roles[kGradients][3] = {{g, v, k}, {v, g, q}, {k, q, g}};
  const Segments segments = gradient_segments(call);
  GradientScans all{};
  for (int i = 0; i < kGradients; ++i) {
    if (!is_wanted(gradients, i)) continue;
    TrainingArguments& scan = all.scans[all.count++];
    if (!describe_scan(scan, *roles[i][0], *roles[i][1], *roles[i][2], gradients->grad_in[i])) {
      return HAWKEYE_UNSUPPORTED;
    }
    scan.sums = static_cast<float*>(call->workspace);
    scan.segment_chunks = segments.chunks;
    scan.saved = const_cast<void*>(gradients->saved);
    scan.order = i > 0 ? Order::kBackwards : kSaves ? Order::kByGroups : Order::kForwards;
  }
  if (all.count == 0) return HAWKEYE_OK;
  if (segments.count > 1) {
    const int error = launch_gradients<GradientScan<kDim, false>>(call, all, segments.count - 1);
    if (error) return error;
  }
  return launch_gradients<GradientScan<kDim, true>>(call, all, segments.count);
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return is_square_scan_call(call, 3) ? sums_bytes(call, plan_segments(call, kIdlePercent)) : 0;
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_square_scan_call(call, 3)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? run<64>(call) : run<128>(call);
}

extern "C" hawkeye_saving hawkeye_saves(const hawkeye_call* call) {
  constexpr uint64_t kInputs = 0b111;
  if (!is_square_scan_call(call, 3)) return {.in = kInputs};
  const int64_t* shape = call->in[0].shape;
  const size_t each = shape[3] == 64 ? sizeof(SavedState<64>) : sizeof(SavedState<128>);
  return {.in = kInputs, .bytes = shape[0] * shape[2] * saved_groups(shape[1]) * each};
}

extern "C" int hawkeye_forward(const hawkeye_call* call, void* saved) {
  if (!is_square_scan_call(call, 3)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? run_saving<64>(call, saved) : run_saving<128>(call, saved);
}

extern "C" size_t hawkeye_backward_workspace(const hawkeye_call* call) {
  return is_square_scan_call(call, 3) ? kGradients * sums_bytes(call, gradient_segments(call)) : 0;
}

extern "C" int hawkeye_backward(const hawkeye_call* call, const hawkeye_gradients* gradients) {
  if (!is_square_scan_call(call, 3)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? run_backward<64>(call, gradients)
                                    : run_backward<128>(call, gradients);
}
