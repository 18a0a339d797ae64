// Causal linear attention on MI350, for any B, T and H, and D of 64 or 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D] -> bfloat16[B,T,H,D]
//
// A block takes 32 columns of V of one head through time, in chunks of 64 steps. A head's blocks
// run on one chiplet, and share Q and K in its L2.
//
// Four state waves copy the chunks, and keep S, the sum of K^T V so far, in FP32 accumulators.
// Four output waves take 16 steps each: out = Q S + tril(Q K^T) V. All meet once a chunk, when the
// chunk has landed, a BF16 copy of the S before it is in LDS, and the last chunk has been read.
//
// Steps past the end are copied as other values of the head. They come after every real step, so
// the mask removes them, and the state that they enter is never used.
#include <hawkeye/call.h>
#include <hawkeye/gfx950/lds.h>
#include <hawkeye/gfx950/mfma.h>
#include <hawkeye/gpu.h>

using namespace hawkeye;

namespace {

constexpr int kStages = 3;  // tune: 2, 3, 4

constexpr int kChunk = 64, kValueColumns = 32, kValueBytes = 2 * kValueColumns;
constexpr int kWavesPerRole = 4, kThreads = 2 * kWavesPerRole * kWaveLanes;

struct Problem {
  const uint16_t *q, *k, *v;
  uint16_t* out;
  int steps, heads;
  float scale;
};

template <int kDim>
struct Shared {
  static constexpr int kPanels = kDim / 64;

  struct Stage {
    alignas(1024) uint8_t q[kPanels][kChunk * 128];
    uint8_t k[kPanels][kChunk * 128];
    uint8_t v[kChunk * kValueBytes];
  } stages[kStages];
  uint8_t state[2][kPanels][kValueColumns * 128];  // S^T, for even and odd chunks.
};

// One block's part of the tensors, in elements.
struct Slice {
  int64_t first;
  int stride, column, chunks;
};

template <int kDim>
__device__ void keep_state(Shared<kDim>& shared, const Problem& p, Slice slice, int wave) {
  constexpr int kPanels = kDim / 64, kCopies = 4 * kPanels + 1, kBlocks = kDim / 16 / kWavesPerRole;
  // Past the last chunk it copies that one again, so that the count of copies in flight holds.
  const auto copy = [&](int chunk) {
    auto& stage = shared.stages[chunk % kStages];
    const int time = min(chunk, slice.chunks - 1) * kChunk;
    const auto rows = [&](const uint16_t* tensor, int bytes) {
      return GlobalRows::of(tensor + slice.first + int64_t{time} * slice.stride,
                            min(kChunk, p.steps - time), 2 * slice.stride, bytes);
    };
    const GlobalRows q = rows(p.q, 2 * kDim), k = rows(p.k, 2 * kDim);
    const GlobalRows v = rows(p.v + slice.column, kValueBytes);
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      q.copy<16>(stage.q[panel], 16 * wave, 128 * panel);
      k.copy<16>(stage.k[panel], 16 * wave, 128 * panel);
    }
    v.copy<16, kValueBytes>(stage.v, 16 * wave, 0);
  };

  // sums[i][j] has four rows of S from 16i + 4 (lane / 16) of the wave's, in column 16j + lane
  // % 16.
  Floats4 sums[kBlocks][2] = {};
  const int lane = lane_index(), panel = wave * kBlocks / 4, byte = wave * kBlocks % 4 * 32;
  for (int chunk = 0; chunk < kStages - 1; ++chunk) copy(chunk);
  for (int chunk = 0; chunk < slice.chunks; ++chunk) {
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const uint32_t offset = lds_offset(16 * j + lane % 16, byte + 32 * i + lane / 16 * 8);
        *reinterpret_cast<Words2*>(shared.state[chunk % 2][panel] + offset) = pack_bf16(sums[i][j]);
      }
    }
    wait_for_copies<(kStages - 2) * kCopies>();
    block_barrier();
    copy(chunk + kStages - 1);

    const auto& stage = shared.stages[chunk % kStages];
#pragma unroll
    for (int time = 0; time < kChunk; time += 32) {
      const Words4 values[] = {read_transposed_operand<kValueBytes>(stage.v, time, 0),
                               read_transposed_operand<kValueBytes>(stage.v, time, 32)};
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) {
        const Words4 keys = read_transposed_operand(stage.k[panel], time, byte + 32 * i);
        for (int j = 0; j < 2; ++j) mfma_bf16(sums[i][j], keys, values[j]);
      }
    }
  }
  wait_for_copies();
}

// The queries are always MFMA's second operand, so a lane has one step: 16 wave + lane % 16.
template <int kDim>
__device__ void write_output(Shared<kDim>& shared, const Problem& p, Slice slice, int wave) {
  const int lane = lane_index(), own_time = 16 * wave + lane % 16;
  for (int chunk = 0; chunk < slice.chunks; ++chunk) {
    block_barrier();
    const auto& stage = shared.stages[chunk % kStages];
    Words4 queries[kDim / 32];
#pragma unroll
    for (int i = 0; i < kDim / 32; ++i) {
      queries[i] = read_operand(stage.q[i / 2], 16 * wave, i % 2 * 64);
    }
    const auto times_queries = [&](const auto& panels, int row) {
      Floats4 product = {};
#pragma unroll
      for (int i = 0; i < kDim / 32; ++i) {
        mfma_bf16(product, read_operand(panels[i / 2], row, i % 2 * 64), queries[i]);
      }
      return product;
    };
    const auto masked_scores = [&](int time) {
      Floats4 scores = times_queries(stage.k, time);
      for (int i = 0; i < 4; ++i) scores[i] = time + lane / 16 * 4 + i <= own_time ? scores[i] : 0;
      return pack_bf16(scores);
    };

    Floats4 out[] = {times_queries(shared.state[chunk % 2], 0),
                     times_queries(shared.state[chunk % 2], 16)};
    for (int time = 0; time <= 16 * wave; time += 32) {
      const Words4 scores = join(masked_scores(time), masked_scores(time + 16));
      for (int j = 0; j < 2; ++j) {
        mfma_bf16(out[j], read_transposed_operand<kValueBytes>(stage.v, time, 32 * j), scores);
      }
    }
    const Words4 chunk_of_row =
        gather_columns(pack_bf16(out[0] * p.scale), pack_bf16(out[1] * p.scale));
    const int64_t time = chunk * kChunk + own_time;
    if (time < p.steps) {
      *reinterpret_cast<Words4*>(p.out + slice.first + time * slice.stride + slice.column +
                                 gathered_column(lane)) = chunk_of_row;
    }
  }
}

template <int kDim>
__global__ void __launch_bounds__(kThreads) attend(Problem p) {
  __shared__ Shared<kDim> shared;
  constexpr int kSplits = kDim / kValueColumns;
  const int block = chiplet_order(blockIdx.x, gridDim.x), wave = wave_index();
  const int64_t head = block / kSplits % p.heads, batch = block / kSplits / p.heads;
  const Slice slice{(batch * p.steps * p.heads + head) * kDim, p.heads * kDim,
                    block % kSplits * kValueColumns, ceil_div(p.steps, kChunk)};
  if (wave < kWavesPerRole) {
    write_output(shared, p, slice, wave);
  } else {
    keep_state(shared, p, slice, wave - kWavesPerRole);
  }
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor& q = call->in[0];
  for (const hawkeye_tensor* x : {&q, &call->in[1], &call->in[2], &call->out[0]}) {
    if (!is(*x, HAWKEYE_BF16, 4) || !same_shape(*x, q)) return HAWKEYE_UNSUPPORTED;
  }
  const int64_t heads = q.shape[2], dim = q.shape[3];
  const int64_t blocks = q.shape[0] * heads * dim / kValueColumns;
  // A chunk's offsets, and the grid's threads, are counted in 32 bits.
  if (element_count(q) == 0 || (dim != 64 && dim != 128) || heads * dim * 2 * kChunk > INT32_MAX ||
      blocks * kThreads > UINT32_MAX) {
    return HAWKEYE_UNSUPPORTED;
  }
  const Problem p{data<uint16_t>(q),
                  data<uint16_t>(call->in[1]),
                  data<uint16_t>(call->in[2]),
                  data<uint16_t>(call->out[0]),
                  static_cast<int>(q.shape[1]),
                  static_cast<int>(heads),
                  1 / sqrtf(float(dim))};
  return launch(dim == 128 ? attend<128> : attend<64>, {static_cast<unsigned>(blocks), kThreads},
                call, p);
}
