// ReBased attention in linear time, as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,F], bfloat16[B,T,H,F], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// Earlier chunks act through a state over product features (scan/rebased_features.h), as in
// linear attention, while the steps of one chunk square their scores directly.
//
// One warpgroup expands q and k into features, which exist only in shared memory. Another finds the
// scores and the sums of the weights. scan/sm90/mainloop.h has the roles and barriers, and
// scan/sm90/additive.h the products that involve the state.
#include <hawkeye/scan/rebased_features.h>
#include <hawkeye/scan/sm90/additive.h>

namespace {

using namespace hawkeye;
using namespace hawkeye::rebased;

constexpr int kIdlePercent = 45;  // tune: 45, 60

template <bool kWithOutputs>
struct Rebased {
  static constexpr bool kOutputs = kWithOutputs;
  static constexpr int kStages = 4;
  static constexpr int kCluster = 1;
  static constexpr int kPreparers = 2;
  static constexpr int kFeatures = 8 * kGroups;
  static constexpr int kStateFloats = kChunk * kFeatures;
  // Each warp has its own G.
  static constexpr int kSumFloats = kStateFloats + 8 * kWarpgroupThreads;
  static constexpr int kKeyBytes = (kOutputs ? 2 : 1) * sizeof(KeyTile);

  struct Stage {
    ChunkTile values, scores;
    FeatureTile query_features, key_features;
    KeyTile queries, keys;
    float inverse_sums[kChunk];
  };

  __device__ static void load_keys(Stage& stage, const ScanTask& task, int step, Mbarrier& loaded) {
    const int at[] = {kKeyDim * task.head, step, task.batch};
    tma_load(shared_address(&stage.keys), task.arguments.k, at, loaded);
    if constexpr (kOutputs) tma_load(shared_address(&stage.queries), task.arguments.q, at, loaded);
  }

  __device__ static void prepare(ScanPipeline<Rebased>& pipeline, const ScanTask& task,
                                 int preparer) {
    if (preparer == 0) {
      const bool is_key = warp_in_group() < 2;
      pipeline.prepare_each(task, preparer, [&](Stage& stage, int) {
        if (!kOutputs && !is_key) return;
        expand(is_key ? stage.key_features : stage.query_features,
               is_key ? stage.keys : stage.queries, threadIdx.x % kChunk, is_key);
      });
      return;
    }
    float gram[8] = {};
    if constexpr (kOutputs) add_earlier_sums<Rebased>(gram, task, kStateFloats);
    pipeline.prepare_each(task, preparer, [&](Stage& stage, int) {
      if constexpr (kOutputs) {
        store_tile(stage.scores, weigh(stage.inverse_sums, stage.queries, stage.keys, gram));
      }
      add_to_gram(gram, stage.keys);
    });
    if constexpr (!kOutputs) save_sums<Rebased>(gram, task, kStateFloats);
  }

  /// The last step has a single group. It is read twice, the second time against zeros.
  __device__ static uint64_t queries(const Stage& stage, int k) {
    constexpr uint32_t kPanel = sizeof(uint4) * kChunk;
    return descriptor_k_major<Swizzle::kNone>(shared_address(&stage.query_features),
                                              2 * k + 1 < kGroups ? kPanel : 0) +
           2 * k * kPanel / 16;
  }

  __device__ static uint64_t keys(const Stage& stage, int k) {
    return descriptor_mn_major<Swizzle::kNone>(shared_address(&stage.key_features),
                                               sizeof(uint4) * kChunk) +
           16 * k;
  }

  __device__ static Fragments<4> scaled(const Stage& stage, const float (&out)[32]) {
    return normalize(out, stage.inverse_sums);
  }

  __device__ static void scan(ScanPipeline<Rebased>& pipeline, const ScanTask& task) {
    additive_scan(pipeline, task);
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!is_rebased_call(call)) return 0;
  return additive_scan_workspace<Rebased<false>>(call, plan_segments(call, kIdlePercent));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_rebased_call(call)) return HAWKEYE_UNSUPPORTED;
  return launch_additive_scan<Rebased<false>, Rebased<true>>(call,
                                                             plan_segments(call, kIdlePercent));
}
