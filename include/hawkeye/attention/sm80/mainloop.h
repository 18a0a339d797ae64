// Causal attention on Ampere, with or without forget gates: one block per job.
#ifndef HAWKEYE_ATTENTION_SM80_MAINLOOP_H
#define HAWKEYE_ATTENTION_SM80_MAINLOOP_H

#include <hawkeye/attention/jobs.h>
#include <hawkeye/attention/softmax.h>
#include <hawkeye/cuda/shared.h>
#include <hawkeye/sm80/cp_async.h>
#include <hawkeye/sm80/mma.h>

namespace hawkeye::flash {

constexpr int kMmaKeys = kTile / 2;  // A tile of keys is taken in halves, the older one first.

struct MmaProblem {
  const uint16_t *q, *k, *v;
  uint16_t* out;
  int64_t batch_stride, head_stride, step_stride;
  int steps;
  float scale;
  JobList jobs;
};

/// [kRows, kDim] in shared memory, as swizzled panels of 64 columns.
template <int kRows, int kDim>
struct alignas(1024) MmaTile {
  static constexpr int kChunks = kDim / 8;  // Of 16 bytes, in a row.
  unsigned char bytes[kRows * kDim * 2];

  __device__ static uint32_t offset(int row, int chunk) {
    return chunk / 8 * kRows * 128 + swizzled_offset(row, chunk % 8 * 16);
  }

  /// The same for row + 16i and chunk + 2j, given `offset(row, chunk)` with chunk below 2.
  __device__ uint32_t address(uint32_t corner, int i, int j) const {
    return shared_address(bytes) + (corner ^ j % 4 * 32) + j / 4 * kRows * 128 + i * 16 * 128;
  }

  /// By the whole block. Rows past the end repeat the last: they are masked, but must be finite.
  template <int kThreads>
  __device__ void fetch(const uint16_t* head, int first_row, const MmaProblem& problem) {
    constexpr int kRowsPerPass = kThreads / kChunks;
    const int row = threadIdx.x / kChunks, chunk = threadIdx.x % kChunks;
    const uint32_t to = shared_address(bytes) + offset(row, chunk);
#pragma unroll
    for (int down = 0; down < kRows; down += kRowsPerPass) {
      const int step = min(first_row + row + down, problem.steps - 1);
      cp_async_16(to + down * 128, head + step * problem.step_stride + 8 * chunk);
    }
  }
};

template <int kDim>
struct MmaShared {
  MmaTile<kTile, kDim> queries;  // In the end, the output.
  MmaTile<kMmaKeys, kDim> keys, values;
  float4 bias[kMmaKeys / 4];
};

/// sums[at] to sums[at + 7] += a b^T, over 16 columns.
template <int kSums>
__device__ inline void mma_16x16(float (&sums)[kSums], int at, const uint32_t (&a)[4],
                                 const uint32_t (&b)[4]) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float* to = sums + at + 4 * half;
    float d[4] = {to[0], to[1], to[2], to[3]};
    mma_m16n8k16_bf16(d, a, b[2 * half], b[2 * half + 1]);
#pragma unroll
    for (int i = 0; i < 4; ++i) to[i] = d[i];
  }
}

/// Strips are 16 rows each, from `first_row`.
template <int kDim, int kStrips>
__device__ inline void multiply_keys(float (&scores)[kStrips][kMmaKeys / 2],
                                     const MmaShared<kDim>& shared, int first_row) {
  const int lane = lane_index();
  const uint32_t query_corner = shared.queries.offset(first_row + lane % 16, lane / 16);
  const uint32_t key_corner = shared.keys.offset(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
  for (int k = 0; k < kDim / 16; ++k) {
    uint32_t queries[kStrips][4], keys[4];
#pragma unroll
    for (int s = 0; s < kStrips; ++s)
      ldmatrix_x4(queries[s], shared.queries.address(query_corner, s, k));
#pragma unroll
    for (int n = 0; n < kMmaKeys / 16; ++n) {
      ldmatrix_x4(keys, shared.keys.address(key_corner, n, k));
#pragma unroll
      for (int s = 0; s < kStrips; ++s) mma_16x16(scores[s], 8 * n, queries[s], keys);
    }
  }
}

template <int kDim, int kStrips>
__device__ inline void multiply_values(float (&output)[kStrips][kDim / 2],
                                       const uint32_t (&weights)[kStrips][kMmaKeys / 16][4],
                                       const MmaShared<kDim>& shared) {
  const uint32_t corner = shared.values.offset(lane_index() % 16, lane_index() / 16);
#pragma unroll
  for (int k = 0; k < kMmaKeys / 16; ++k) {
#pragma unroll
    for (int n = 0; n < kDim / 16; ++n) {
      uint32_t values[4];
      ldmatrix_x4_trans(values, shared.values.address(corner, k, n));
#pragma unroll
      for (int s = 0; s < kStrips; ++s) mma_16x16(output[s], 8 * n, weights[s][k], values);
    }
  }
}

/// Goes through the strip's own queries in shared memory, for whole 16-byte stores.
template <int kDim>
__device__ inline void store_strip(const float (&output)[kDim / 2],
                                   const FlashSoftmax<kMmaKeys>& softmax,
                                   MmaTile<kTile, kDim>& tile, int first_row, uint16_t* to,
                                   int64_t stride, int rows) {
  const int lane = lane_index();
  const float normalizer[] = {softmax.normalizer(0), softmax.normalizer(1)};
#pragma unroll
  for (int pair = 0; pair < kDim / 4; ++pair) {
    const int h = pair % 2;
    const uint32_t at = tile.offset(first_row + lane / 4 + 8 * h, pair / 2) + lane % 4 * 4;
    *reinterpret_cast<uint32_t*>(tile.bytes + at) =
        pack_bf16(output[2 * pair] * normalizer[h], output[2 * pair + 1] * normalizer[h]);
  }
  __syncwarp();
  constexpr int kChunks = kDim / 8;
#pragma unroll
  for (int down = 0; down < 16; down += 32 / kChunks) {
    const int row = first_row + down + lane / kChunks, chunk = lane % kChunks;
    if (row >= rows) break;
    *reinterpret_cast<uint4*>(to + row * stride + 8 * chunk) =
        *reinterpret_cast<const uint4*>(tile.bytes + tile.offset(row, chunk));
  }
}

/// Keys and values have one buffer each. The barrier that publishes one also frees the other.
template <int kDim, bool kGated, int kWarpRows>
__global__ void __launch_bounds__(32 * kTile / kWarpRows, 1) attend_mma(const MmaProblem problem) {
  constexpr int kThreads = 32 * kTile / kWarpRows, kStrips = kWarpRows / 16;
  using Softmax = FlashSoftmax<kMmaKeys>;
  auto& shared = dynamic_shared<MmaShared<kDim>>();
  const Job job = problem.jobs.at<kGated>(blockIdx.x);
  const int64_t head = job.batch * problem.batch_stride + job.head * problem.head_stride;
  const int first_row = warp_index() * kWarpRows;
  const float scale = kGated ? 1 : problem.scale;
  const auto first_key = [&](int half) {
    return (job.tile - half / 2) * kTile + half % 2 * kMmaKeys;
  };
  const auto gates = [&](int half) { return problem.jobs.gates_of(job) + job.tile - half / 2; };
  const auto fetch_keys = [&](int half) {
    shared.keys.template fetch<kThreads>(problem.k + head, first_key(half), problem);
    if (kGated && threadIdx.x < kMmaKeys / 4) {
      cp_async_16(shared_address(shared.bias + threadIdx.x),
                  gates(half)->bias + half % 2 * kMmaKeys / 4 + threadIdx.x);
    }
    cp_async_commit();
  };
  shared.queries.template fetch<kThreads>(problem.q + head, job.tile * kTile, problem);
  fetch_keys(0);

  Softmax softmax[kStrips] = {};
  float output[kStrips][kDim / 2] = {};
  for (int half = 0; half < 2 * job.steps; ++half) {
    cp_async_wait<0>();
    __syncthreads();
    shared.values.template fetch<kThreads>(problem.v + head, first_key(half), problem);
    cp_async_commit();
    const float passed = kGated && half % 2 == 1 ? gates(half)->total : 0;
    float scores[kStrips][kMmaKeys / 2] = {};
    multiply_keys(scores, shared, first_row);
    if constexpr (kGated) {
#pragma unroll
      for (int s = 0; s < kStrips; ++s) scale_and_bias(scores[s], problem.scale, shared.bias);
    }

    cp_async_wait<0>();
    __syncthreads();
    if (half + 1 < 2 * job.steps) fetch_keys(half + 1);
    Softmax::Weights weights[kStrips];
#pragma unroll
    for (int s = 0; s < kStrips; ++s) {
      if (half < 2)
        Softmax::mask_future(scores[s], first_row + 16 * s + lane_index() / 4 - half * kMmaKeys);
      if (half == 0) {
        softmax[s].first(scores[s], scale, weights[s]);
      } else {
        softmax[s].next(scores[s], scale, weights[s], output[s]);
      }
      if constexpr (kGated) softmax[s].shift(passed);
    }
    multiply_values(output, weights, shared);
  }

  uint16_t* to = problem.out + head + job.tile * kTile * problem.step_stride;
#pragma unroll
  for (int s = 0; s < kStrips; ++s) {
    store_strip<kDim>(output[s], softmax[s], shared.queries, first_row + 16 * s, to,
                      problem.step_stride, problem.steps - job.tile * kTile);
  }
}

template <bool kGated, int kWarpRows>
int launch_mma_attention(const hawkeye_call* call, const Sizes& sizes, int section_jobs,
                         const GateTile* gates) {
  static_assert(kWarpRows == 16 || kWarpRows == 32);
  const MmaProblem problem{.q = data<uint16_t>(call->in[0]),
                           .k = data<uint16_t>(call->in[1]),
                           .v = data<uint16_t>(call->in[2]),
                           .out = data<uint16_t>(call->out[0]),
                           .batch_stride = sizes.batch_stride(),
                           .head_stride = sizes.head_stride(),
                           .step_stride = sizes.step_stride(),
                           .steps = sizes.steps,
                           .scale = sizes.scale(),
                           .jobs = {sizes, section_jobs, gates}};
  const bool narrow = sizes.dim == 64;
  return launch(narrow ? attend_mma<64, kGated, kWarpRows> : attend_mma<128, kGated, kWarpRows>,
                {.grid = static_cast<unsigned>(sizes.jobs()),
                 .block = 32 * kTile / kWarpRows,
                 .shared_bytes = narrow ? sizeof(MmaShared<64>) : sizeof(MmaShared<128>)},
                call, problem);
}

}  // namespace hawkeye::flash

#endif
