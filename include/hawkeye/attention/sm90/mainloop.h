// Causal attention on Hopper, with or without forget gates: the warpgroups that compute, and the
// launch.
#ifndef HAWKEYE_ATTENTION_SM90_MAINLOOP_H
#define HAWKEYE_ATTENTION_SM90_MAINLOOP_H

#include <hawkeye/attention/sm90/pipeline.h>
#include <hawkeye/attention/softmax.h>
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/sm90/stmatrix.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye::flash {

/// A warpgroup with 64 of a job's queries. In its turn it issues this step's Q K^T and the last
/// step's P V, then does the softmax while the other warpgroup has the tensor cores. The pairing
/// runs on across jobs, so a job's start and end leave no gap.
template <typename Config>
class Consumer {
 public:
  __device__ static void work(Shared<Config>& shared, float scale) {
    // Variables of their own: as members they would make an object that nvcc leaves in memory.
    Softmax::Scores scores;
    Softmax::Weights weights;
    float output[kDim / 2];
    Consumer(shared, scale, scores, weights, output).run();
  }

 private:
  static constexpr int kDim = Config::kDim;
  using Softmax = FlashSoftmax<kTile>;

  __device__ Consumer(Shared<Config>& shared, float scale, Softmax::Scores& scores,
                      Softmax::Weights& weights, float (&output)[kDim / 2])
      : shared_(shared),
        scale_(scale),
        warp_(warp_index() - 4),
        scores_(scores),
        weights_(weights),
        output_(output) {}

  __device__ void run() {
    if (warp_ >= 4) pass_turn();
    Ring<2> slot;
    int steps = begin_job(slot);
    multiply<true, false>(false);
    await_scores<0>();
    softmax_.first(scores_, scale(), mask_diagonal(), weights_);
    end_softmax();
    for (;;) {
      for (int step = 1; step < steps; ++step) {
        multiply<true, true>(step > 1);
        await_scores<1>();
        if constexpr (Config::kGated) in_place([&] { add_bias(); });
        await_output();
        softmax_.next(scores_, scale(), weights_, output_);
        end_softmax();
      }
      const uint32_t finishing = slot.stage;
      const bool accumulate = steps > 1;
      slot.advance();
      steps = begin_job(slot);
      if (steps == 0) {
        multiply<false, true>(accumulate);
        await_output();
        write_output(finishing);
        return publish_output(finishing);
      }
      multiply<true, true>(accumulate);
      await_scores<1>();
      float2 maxima = {};
      in_place([&] { maxima = mask_diagonal(); });
      await_output();
      write_output(finishing);
      softmax_.first(scores_, scale(), maxima, weights_);
      end_softmax();
      publish_output(finishing);
    }
  }

  /// The branch is always taken. Without it, ptxas moves the next wgmma_wait above this work.
  template <typename Work>
  __device__ void in_place(Work work) const {
    if (scale_ != 0) work();
  }

  // Named barrier 1 + g is warpgroup g's turn.
  __device__ void take_turn() const { named_barrier_sync(1 + warp_ / 4, 2 * kWarpgroupThreads); }
  __device__ void pass_turn() const { named_barrier_arrive(2 - warp_ / 4, 2 * kWarpgroupThreads); }

  /// Where this lane points ldmatrix and stmatrix, for 16 columns of the warp's 16 rows.
  __device__ uint32_t fragment_address(uint32_t slot, int k) const {
    return shared_.queries[slot].address() + k / 4 * kPanelBytes +
           swizzled_offset(16 * warp_ + lane_index() % 16, k % 4 * 32 + lane_index() / 16 * 16);
  }

  /// Queries stay in registers: read from shared memory at every step, they would take a fifth of
  /// its bandwidth.
  __device__ int begin_job(Ring<2> slot) {
    shared_.slots[slot.stage].loaded.wait(slot.phase);
    const int steps = shared_.slots[slot.stage].job.steps;
#pragma unroll
    for (int k = 0; k < kDim / 16; ++k) ldmatrix_x4(queries_[k], fragment_address(slot.stage, k));
    return __shfl_sync(kAllLanes, steps, 0);
  }

  template <bool kScores, bool kOutput>
  __device__ void multiply(bool accumulate) {
    if constexpr (kScores) shared_.key_ring.full[key_at_.stage].wait(key_at_.phase);
    if constexpr (kOutput) shared_.value_ring.full[value_at_.stage].wait(value_at_.phase);
    const uint64_t keys = descriptor_k_major(shared_.keys[key_at_.stage].address());
    const uint64_t values =
        descriptor_mn_major(shared_.values[value_at_.stage].address(), kPanelBytes);
    if constexpr (kOutput) {
      fence_registers(output_);
#pragma unroll
      for (auto& fragment : weights_) fence_registers(fragment);
    }
    take_turn();
    wgmma_fence();
    if constexpr (kScores) {
#pragma unroll
      for (int k = 0; k < kDim / 16; ++k) {
        const int offset = (k / 4 * kPanelBytes + k % 4 * 32) / 16;
        wgmma_bf16(scores_, queries_[k], keys + offset, k > 0);
      }
      wgmma_commit();
    }
    if constexpr (kOutput) {
#pragma unroll
      for (int k = 0; k < kTile / 16; ++k) {
        wgmma_bf16<Major::kK, Major::kMN>(output_, weights_[k], values + k * kPanelWidth * 2,
                                          accumulate || k > 0);
      }
      wgmma_commit();
    }
    pass_turn();
  }

  template <int kPending>
  __device__ void await_scores() {
    wgmma_wait<kPending>();
    fence_registers(scores_);
    release(shared_.key_ring, key_at_);
  }

  __device__ void await_output() {
    wgmma_wait<0>();
    fence_registers(output_);
#pragma unroll
    for (auto& fragment : weights_) fence_registers(fragment);
    release(shared_.value_ring, value_at_);
  }

  template <int kStages>
  __device__ static void release(StageBarriers<kStages>& ring, Ring<kStages>& at) {
    ring.release(at.stage);
    at.advance();
  }

  /// The factor that scores still lack after add_bias.
  __device__ float scale() const { return Config::kGated ? 1 : scale_; }

  __device__ void add_bias() {
    if constexpr (Config::kGated) {
      scale_and_bias(scores_, scale_, shared_.gates[gate_at_.stage].bias);
    }
  }

  __device__ void end_softmax() {
    if constexpr (Config::kGated) {
      softmax_.shift(shared_.gates[gate_at_.stage].total);
      gate_at_.advance();
    }
  }

  /// Only a job's first step is on the diagonal. Its mask also hides the keys past a ragged end.
  __device__ float2 mask_diagonal() {
    add_bias();
    Softmax::mask_future(scores_, 16 * warp_ + lane_index() / 4);
    float maxima[] = {Softmax::row_max(scores_, 0), Softmax::row_max(scores_, 1)};
    fence_registers(maxima);
    return {maxima[0], maxima[1]};
  }

  /// Each warp overwrites its own queries.
  __device__ void write_output(uint32_t slot) {
    const float normalizer[] = {softmax_.normalizer(0), softmax_.normalizer(1)};
#pragma unroll
    for (int k = 0; k < kDim / 16; ++k) {
      uint32_t pairs[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        pairs[i] = pack_bf16(output_[8 * k + 2 * i] * normalizer[i % 2],
                             output_[8 * k + 2 * i + 1] * normalizer[i % 2]);
      }
      stmatrix_x4(fragment_address(slot, k), pairs);
    }
  }

  __device__ void publish_output(uint32_t slot) {
    fence_proxy_async();
    __syncwarp();
    arrive_as_warp(shared_.slots[slot].computed);
  }

  Shared<Config>& shared_;
  const float scale_;
  const int warp_;  // Among the consumers.
  Ring<Config::kKeyStages> key_at_;
  Ring<Config::kValueStages> value_at_;
  Ring<Config::kKeyStages + 1> gate_at_;
  uint32_t queries_[kDim / 16][4];
  Softmax::Scores& scores_;
  Softmax::Weights& weights_;
  float (&output_)[kDim / 2];
  Softmax softmax_;
};

constexpr int kThreads = 3 * kWarpgroupThreads;

template <typename Config>
__global__ void __launch_bounds__(kThreads, 1) attend(const __grid_constant__ Problem problem) {
  auto& shared = dynamic_shared<Shared<Config>>();
  if (threadIdx.x == 0) shared.init();
  if (threadIdx.x / 4 == 8) prefetch_tensor_map((&problem.q)[threadIdx.x % 4]);
  __syncthreads();
  if (warpgroup_index() == 0) {
    setmaxnreg_decrease<40>();
    move_data(problem, shared);
  } else {
    setmaxnreg_increase<232>();
    Consumer<Config>::work(shared, problem.scale);
  }
}

template <typename Config>
int launch_with(const hawkeye_call* call, const Sizes& sizes, const JobList& jobs,
                unsigned* claimed) {
  static_assert(sizeof(Shared<Config>) <= 227 * 1024);
  const auto describe = [&](CUtensorMap& map, const hawkeye_tensor& tensor) {
    return encode_tensor_map<4>(
        map, {.data = tensor.data,
              .element_bytes = 2,
              .sizes = {sizes.dim, sizes.steps, sizes.heads, sizes.batch},
              .box = {kPanelWidth, kTile, 1, 1},
              .strides = {1, sizes.step_stride(), sizes.head_stride(), sizes.batch_stride()}});
  };
  Problem problem{.jobs = jobs, .scale = sizes.scale(), .claimed = claimed};
  if (!describe(problem.q, call->in[0]) || !describe(problem.k, call->in[1]) ||
      !describe(problem.v, call->in[2]) || !describe(problem.out, call->out[0])) {
    return cudaErrorInvalidValue;
  }
  const unsigned blocks = min(sizes.jobs(), sm_count());
  return launch(attend<Config>,
                {.grid = blocks,
                 .block = kThreads,
                 .shared_bytes = sizeof(Shared<Config>),
                 .overlap_previous = true},
                call, problem);
}

/// Launches right behind the kernel that fills `claimed` and the gates, and overlaps its end.
template <bool kGated, int kKeyBuffers>
int launch_attention(const hawkeye_call* call, const Sizes& sizes, const JobList& jobs,
                     unsigned* claimed) {
  return sizes.dim == 64
             ? launch_with<Variant<64, kGated, kKeyBuffers>>(call, sizes, jobs, claimed)
             : launch_with<Variant<128, kGated, kKeyBuffers>>(call, sizes, jobs, claimed);
}

}  // namespace hawkeye::flash

#endif
