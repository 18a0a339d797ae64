// Causal linear attention as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// Per chunk, with S the sum of k^T v over all earlier chunks:
//   out = (q S + tril(q k^T) v) / sqrt(D),   S += k^T v.
// DRAM is the bottleneck, so S stays in registers and each tensor crosses the bus once. A head of
// 128 values is split over two blocks to fill the SMs. scan/sm90/mainloop.h has the roles and
// barriers, and scan/sm90/additive.h the products that involve S.
#include <hawkeye/scan/sm90/additive.h>

namespace {

using namespace hawkeye;

constexpr bool kMulticast = true;  // tune: false, true
constexpr int kIdlePercent = 60;   // tune: 45, 60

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

  __device__ static void prepare(ScanPipeline<LinearAttention>& pipeline, const ScanTask& task,
                                 int preparer) {
    pipeline.prepare_each(task, preparer, [](Stage& stage, int) {
      if constexpr (kOutputs) {
        float scores[32];
        wgmma_fence();
        issue_product(scores, stage.queries, stage.keys);
        wgmma_commit();
        wgmma_wait<0>();
        fence_registers(scores);
        mask_future(scores);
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

template <int kDim>
int run(const hawkeye_call* call) {
  return launch_additive_scan<LinearAttention<kDim, false>, LinearAttention<kDim, true>>(
      call, plan_segments(call, kIdlePercent));
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!is_square_scan_call(call, 3)) return 0;
  const Segments segments = plan_segments(call, kIdlePercent);
  return call->in[0].shape[3] == 64
             ? additive_scan_workspace<LinearAttention<64, false>>(call, segments)
             : additive_scan_workspace<LinearAttention<128, false>>(call, segments);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_square_scan_call(call, 3)) return HAWKEYE_UNSUPPORTED;
  return call->in[0].shape[3] == 64 ? run<64>(call) : run<128>(call);
}
