// ReBased attention in linear time, as one fused scan over chunks of 64 steps.
// signature: bfloat16[B,T,H,F], bfloat16[B,T,H,F], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// With F = 16, (q . k)^2 is a dot product of the 136 features x_i x_j, i <= j. So earlier chunks
// act through a state, as in linear attention, while the steps of one chunk square their scores
// directly. The sum of the weights over earlier chunks is q^T G q, with G the 16 x 16 sum of k k^T.
//
// Features are rounded to BF16, so the error of a weight is relative to |q|^2 |k|^2. It grows for a
// query that is nearly orthogonal to all earlier keys.
//
// One warpgroup expands q and k into features, which exist only in shared memory. Another finds the
// scores and the sums of the weights. blocks/chunk_scan.h has the roles and barriers, and
// blocks/additive_scan.h the products that involve the state.
#include <hawkeye/blocks/additive_scan.h>
#include <hawkeye/cuda/math.h>
#include <hawkeye/sm80/mma.h>

namespace {

using namespace hawkeye;

constexpr int kIdlePercent = 45;  // tune: 45, 60

constexpr int kKeyDim = 16;
constexpr int kGroups = 17;  // Of 8 features.
// The op's epsilon, against weights that lack the scale 1 / F.
constexpr float kEpsilon = 1e-5f * kKeyDim;

/// A chunk of q or k, under the 32-byte swizzle.
struct alignas(256) KeyTile {
  unsigned char bytes[kChunk * 2 * kKeyDim];

  __device__ static uint32_t offset(int step, int half) {
    return swizzled_offset<Swizzle::k32B>(step, 16 * half);
  }

  /// Steps 16 * block onwards, as an A operand.
  __device__ void load(uint32_t (&a)[4], int block) const {
    ldmatrix_x4(a,
                shared_address(this) + offset(16 * block + lane_index() % 16, lane_index() / 16));
  }

  __device__ void load_transposed(uint32_t (&a)[4], int block) const {
    const int lane = lane_index();
    ldmatrix_x4_trans(
        a, shared_address(this) + offset(16 * block + lane / 16 * 8 + lane % 8, lane / 8 % 2));
  }
};

/// Unswizzled panels of 8 features, which wgmma reads along either axis.
struct FeatureTile {
  uint4 groups[kGroups][kChunk];
};

/// d += a b^T for 16 x 16 blocks, with b in the layout of an A operand too.
__device__ void multiply_blocks(float* d, const uint32_t (&a)[4], const uint32_t (&b)[4]) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    mma_m16n8k16_bf16(reinterpret_cast<float (&)[4]>(d[4 * half]), a, b[half], b[half + 2]);
  }
}

/// Feature 16 s + i is x_i x_((i + s) mod 16), for s from 0 to 8. The first 136 hold each pair
/// once, so one side doubles those with s > 0.
__device__ void expand(FeatureTile& features, const KeyTile& tile, int step, bool doubled) {
  const uint4 low = *reinterpret_cast<const uint4*>(tile.bytes + KeyTile::offset(step, 0));
  const uint4 high = *reinterpret_cast<const uint4*>(tile.bytes + KeyTile::offset(step, 1));
  const uint32_t even[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  uint32_t odd[8], weighted[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    odd[i] = __byte_perm(even[i], even[(i + 1) % 8], 0x5432);
    weighted[i] = mul_bf16x2(even[i], doubled ? 0x40004000 : 0x3f803f80);
  }
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const int shift = group / 2;
    const auto pair = [&](int word) {
      const int i = group % 2 * 4 + word;
      return mul_bf16x2(shift ? weighted[i] : even[i],
                        (shift % 2 ? odd : even)[(i + shift / 2) % 8]);
    };
    features.groups[group][step] = {pair(0), pair(1), pair(2), pair(3)};
  }
}

template <bool kWithOutputs>
struct Rebased {
  static constexpr bool kOutputs = kWithOutputs;
  static constexpr int kStages = 4;
  static constexpr int kCluster = 1;
  static constexpr int kPreparers = 2;
  static constexpr int kFeatures = 8 * kGroups;
  static constexpr int kStateFloats = kChunk * kFeatures;
  static constexpr int kSumFloats =
      kStateFloats + 8 * kWarpgroupThreads;  // Each warp has its own G.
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

  /// The weights within the chunk, and the inverse of each step's sum of all weights.
  __device__ static void weigh(Stage& stage, const float (&gram)[8]) {
    uint32_t queries[4];
    stage.queries.load(queries, warp_in_group());
    float scores[32] = {}, projected[8] = {};
#pragma unroll
    for (int block = 0; block < 4; ++block) {
      uint32_t keys[4];
      stage.keys.load(keys, block);
      multiply_blocks(scores + 8 * block, queries, keys);
    }
    multiply_blocks(projected, queries, to_fragments(gram).step[0]);  // G is symmetric.

    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 query = unpack_bf16(queries[i]);
      sums[i % 2] += query.x * projected[2 * i] + query.y * projected[2 * i + 1];
    }
    mask_future(scores);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      scores[i] *= scores[i];
      sums[i / 2 % 2] += scores[i];
    }
    store_tile(stage.scores, to_fragments(scores));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float inverse = reciprocal_approx(warp_sum<4>(sums[half]) + kEpsilon);
      if (lane_index() % 4 == 0)
        stage.inverse_sums[16 * warp_in_group() + 8 * half + lane_index() / 4] = inverse;
    }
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
      if constexpr (kOutputs) weigh(stage, gram);
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        uint32_t keys[4];
        stage.keys.load_transposed(keys, block);
        multiply_blocks(gram, keys, keys);
      }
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
    Fragments<4> result;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float2 scale =
          reinterpret_cast<const float2*>(stage.inverse_sums)[i / 2 * 4 + lane_index() % 4];
      result.step[i / 4][i % 4] = pack_bf16(out[2 * i] * scale.x, out[2 * i + 1] * scale.y);
    }
    return result;
  }

  __device__ static void scan(ScanPipeline<Rebased>& pipeline, const ScanTask& task) {
    additive_scan(pipeline, task);
  }
};

bool is_supported(const hawkeye_call* call) {
  return is_scan_call(call, 3) && call->in[0].shape[3] == kKeyDim;
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!is_supported(call)) return 0;
  return additive_scan_workspace<Rebased<false>>(call, plan_segments(call, kIdlePercent));
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!is_supported(call)) return HAWKEYE_UNSUPPORTED;
  return launch_additive_scan<Rebased<false>, Rebased<true>>(call,
                                                             plan_segments(call, kIdlePercent));
}
