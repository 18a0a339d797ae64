// Causal linear attention on Blackwell, for any B, T and H, and D of 64 or 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// A block takes 64 columns of V of one head through time, in chunks of 128 steps. The state S, the
// sum of K^T V so far, stays in tensor memory in FP32. For each chunk, one thread issues
//   scores = Q K^T;   out = Q S;   S += K^T V;   out += tril(scores) V
// Four warps mask the scores and round them into tensor memory, behind the two middle products.
// Four more round S into shared memory for the next chunk, and store the output.
//
//   barrier       signalled by                     shows that
//   full, empty   TMA; the last commit of a chunk  a stage has landed; has been read
//   scored        a commit                         scores are ready, and the last chunk's are used
//   masked        the masking warps                scores are read, and their rounded copy written
//   updated       a commit                         S is ready, and its old copy is used
//   summed        a commit                         out is ready
//   drained       the output warps                 S is copied, and out is read
// The last five complete one phase a chunk.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

namespace {

constexpr int kPrefetchChunks = 2;  // tune: 0, 2, 4

constexpr int kChunk = 128, kStages = 2, kValueColumns = 64;
constexpr int kPanelBytes = kChunk * 128;
constexpr int kMaskWarps = 4, kLoadWarp = 8, kThreads = 10 * 32;
// Columns of tensor memory.
constexpr int kScores = 0, kRounded = 128, kOut = 192, kState = 256, kTmemColumns = 512;

struct Maps {
  CUtensorMap q, k, v, out;
};

template <int kDim>
struct Shared {
  static constexpr int kPanels = kDim / 64;

  // K^T always has 128 rows. For D = 64 the upper half is V, which follows it, and the lanes of S
  // that this fills are never used.
  struct Stage {
    alignas(1024) uint8_t q[kPanels][kPanelBytes];
    uint8_t k[kPanels][kPanelBytes];
    uint8_t v[kPanelBytes];
  } stages[kStages];
  uint8_t state[128 * 128];
  uint8_t out[kPanelBytes];
  Mbarrier full[kStages], empty[kStages], scored, masked, updated, summed, drained;
  uint32_t tmem;
};

struct Head {
  int column, head, batch, chunks;
};

template <int kDim>
__device__ void load(Shared<kDim>& shared, const Maps& maps, Head at) {
  Ring<kStages> ring;
  for (int chunk = 0; chunk < at.chunks; ++chunk, ring.advance()) {
    auto& stage = shared.stages[ring.stage];
    Mbarrier& full = shared.full[ring.stage];
    shared.empty[ring.stage].wait(ring.phase ^ 1);
    full.arrive_expect_tx(sizeof(stage));
    const int time = chunk * kChunk;
    for (int panel = 0; panel < kDim / 64; ++panel) {
      tma_load(shared_address(stage.q[panel]), maps.q, {64 * panel, at.head, time, at.batch}, full);
      tma_load(shared_address(stage.k[panel]), maps.k, {64 * panel, at.head, time, at.batch}, full);
    }
    tma_load(shared_address(stage.v), maps.v, {at.column, at.head, time, at.batch}, full);
    // Two stages cannot cover DRAM's latency. The blocks of a head each fetch their own columns.
    if (kPrefetchChunks > 0 && chunk + kPrefetchChunks < at.chunks) {
      const int ahead[] = {at.column, at.head, time + kPrefetchChunks * kChunk, at.batch};
      tma_prefetch(maps.q, ahead);
      tma_prefetch(maps.k, ahead);
      tma_prefetch(maps.v, ahead);
    }
  }
}

__device__ void wait_for_tmem(Mbarrier& barrier, int chunk) {
  barrier.wait(chunk % 2);
  tcgen05_fence_after_sync();
}

template <int kDim>
__device__ void multiply(Shared<kDim>& shared, int chunks) {
  constexpr uint32_t kTimesValues = instruction_bf16(128, kValueColumns) | kMnMajorB;
  const uint32_t tmem = shared.tmem;
  // The operand for step i of 16 along a tile's columns, or down its rows.
  const auto along = [](const void* tile, int i) {
    return tcgen05_k_major(shared_address(tile) + i / 4 * kPanelBytes + i % 4 * 32);
  };
  const auto down = [](const void* tile, int i) {
    return tcgen05_mn_major(shared_address(tile) + i * 16 * 128, kPanelBytes);
  };
  Ring<kStages> ring;
  for (int chunk = 0; chunk < chunks; ++chunk, ring.advance()) {
    const auto& stage = shared.stages[ring.stage];
    shared.full[ring.stage].wait(ring.phase);
    tcgen05_fence_after_sync();
#pragma unroll
    for (int i = 0; i < kDim / 16; ++i) {
      tcgen05_mma_bf16(tmem + kScores, along(stage.q, i), along(stage.k, i),
                       instruction_bf16(128, kChunk), i > 0);
    }
    tcgen05_commit(shared.scored);

    if (chunk > 0) {
      wait_for_tmem(shared.drained, chunk - 1);
#pragma unroll
      for (int i = 0; i < kDim / 16; ++i) {
        tcgen05_mma_bf16(tmem + kOut, along(stage.q, i), down(shared.state, i), kTimesValues,
                         i > 0);
      }
    }
#pragma unroll
    for (int i = 0; i < kChunk / 16; ++i) {
      tcgen05_mma_bf16(tmem + kState, down(stage.k, i), down(stage.v, i), kTimesValues | kMnMajorA,
                       chunk > 0 || i > 0);
    }
    tcgen05_commit(shared.updated);

    wait_for_tmem(shared.masked, chunk);
#pragma unroll
    for (int i = 0; i < kChunk / 16; ++i) {
      tcgen05_mma_bf16_from_tmem(tmem + kOut, tmem + kRounded + 8 * i, down(stage.v, i),
                                 kTimesValues, chunk > 0 || i > 0);
    }
    tcgen05_commit(shared.empty[ring.stage]);
    tcgen05_commit(shared.summed);
  }
}

// A thread has one step's row of scores. Columns past its warp's rows are zero in every chunk.
template <int kDim>
__device__ void mask(Shared<kDim>& shared, int chunks, int warp) {
  const uint32_t tmem = shared.tmem;
  for (int group = warp + 1; group < 4; ++group) tmem_store(tmem + kRounded + 16 * group, {});
  for (int chunk = 0; chunk < chunks; ++chunk) {
    wait_for_tmem(shared.scored, chunk);
    __syncwarp();
    for (int group = 0; group <= warp; ++group) {
      float scores[32];
      tmem_load(scores, tmem + kScores + 32 * group);
      if (group == warp) {
#pragma unroll
        for (int i = 1; i < 32; ++i) scores[i] = i <= lane_index() ? scores[i] : 0;
      }
      uint32_t pairs[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) pairs[i] = pack_bf16(scores[2 * i], scores[2 * i + 1]);
      tmem_store(tmem + kRounded + 16 * group, pairs);
    }
    tmem_store_wait();
    tcgen05_fence_before_sync();
    shared.masked.arrive();
  }
}

// Each thread rounds 64 columns of its lane into its row of a swizzled panel.
__device__ void round_to_panel(uint8_t* panel, uint32_t from, float factor) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float sums[32];
    tmem_load(sums, from + 32 * half);
#pragma unroll
    for (float& sum : sums) sum *= factor;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      *reinterpret_cast<uint4*>(panel + swizzled_offset(tmem_lane(), 64 * half + 16 * i)) =
          pack_chunk(sums, 8 * i);
    }
  }
}

template <int kDim>
__device__ void drain(Shared<kDim>& shared, const CUtensorMap& out, Head at, float scale) {
  const uint32_t tmem = shared.tmem;
  const bool stores = lane_index() == 0;
  for (int chunk = 0; chunk < at.chunks; ++chunk) {
    wait_for_tmem(shared.updated, chunk);
    __syncwarp();
    round_to_panel(shared.state, tmem + kState, 1);
    if (stores) tma_store_wait_read();
    wait_for_tmem(shared.summed, chunk);
    __syncwarp();
    round_to_panel(shared.out, tmem + kOut, scale);
    fence_proxy_async();
    tcgen05_fence_before_sync();
    shared.drained.arrive();
    __syncwarp();
    if (stores) {
      tma_store(out, {at.column, at.head, chunk * kChunk + tmem_lane(), at.batch},
                shared_address(shared.out) + tmem_lane() * 128);
      tma_store_commit();
    }
  }
  if (stores) tma_store_wait_read();
}

template <int kDim>
__global__ void __launch_bounds__(kThreads, 1)
    attend(const __grid_constant__ Maps maps, int heads, int chunks, float scale) {
  auto& shared = dynamic_shared<Shared<kDim>>();
  constexpr int kSplits = kDim / kValueColumns;
  const int block = blockIdx.x, warp = warp_index();
  const Head at{block % kSplits * kValueColumns, block / kSplits % heads, block / kSplits / heads,
                chunks};
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < kStages; ++stage) {
      shared.full[stage].init(1);
      shared.empty[stage].init(1);
    }
    shared.scored.init(1);
    shared.updated.init(1);
    shared.summed.init(1);
    shared.masked.init(128);
    shared.drained.init(128);
    fence_mbarrier_init();
  }
  __syncwarp();
  if (warp == 0) tmem_allocate<kTmemColumns>(shared.tmem);
  tcgen05_sync_threads();

  if (warp < kMaskWarps) {
    mask(shared, chunks, warp);
  } else if (warp < kLoadWarp) {
    drain(shared, maps.out, at, scale);
  } else if (elect_one()) {
    if (warp == kLoadWarp) {
      load(shared, maps, at);
    } else {
      multiply(shared, chunks);
    }
  }
  __syncwarp();
  tcgen05_sync_threads();
  if (warp == 0) tmem_free<kTmemColumns>(shared.tmem);
}

// Steps past the end load as zeros, and are not stored.
bool encode(CUtensorMap& map, const hawkeye_tensor& x, int steps) {
  const int64_t* size = x.shape;
  return encode_tensor_map<4>(map,
                              {x.data, 2, {size[3], size[2], size[1], size[0]}, {64, 1, steps, 1}});
}

template <int kDim>
int run(const hawkeye_call* call) {
  const int64_t* size = call->in[0].shape;
  Maps maps;
  if (!encode(maps.q, call->in[0], kChunk) || !encode(maps.k, call->in[1], kChunk) ||
      !encode(maps.v, call->in[2], kChunk) || !encode(maps.out, call->out[0], 32)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const auto blocks = static_cast<unsigned>(size[0] * size[2] * (kDim / kValueColumns));
  return launch(attend<kDim>, {blocks, kThreads, sizeof(Shared<kDim>)}, call, maps,
                static_cast<int>(size[2]), static_cast<int>(ceil_div(size[1], kChunk)),
                1 / sqrtf(kDim));
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& q = call->in[0];
  for (const hawkeye_tensor* x : {&q, &call->in[1], &call->in[2], &call->out[0]}) {
    if (!is(*x, HAWKEYE_BF16, 4) || !same_shape(*x, q)) return HAWKEYE_UNSUPPORTED;
  }
  if (element_count(q) == 0) return HAWKEYE_UNSUPPORTED;
  return q.shape[3] == 128  ? run<128>(call)
         : q.shape[3] == 64 ? run<64>(call)
                            : HAWKEYE_UNSUPPORTED;
}
