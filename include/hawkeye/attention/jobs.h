// Causal attention on any NVIDIA chip: checking a call, and cutting it into jobs.
#ifndef HAWKEYE_ATTENTION_JOBS_H
#define HAWKEYE_ATTENTION_JOBS_H

#include <hawkeye/attention/forget_gates.h>
#include <hawkeye/attention/hooks.h>
#include <hawkeye/attention/job_order.h>
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>

namespace hawkeye::flash {

constexpr int kTile = GateTile::kSteps;  // Queries in a job.

/// The sizes of q, k, v and the output, which have `step_axis` 1 or 2 and heads on the other.
struct Sizes {
  int batch = 0, heads = 0, steps = 0, dim = 0, step_axis = 0;

  /// Leaves `dim` 0 unless the first three inputs and the output are fit to be those tensors.
  Sizes(const hawkeye_call* call, int inputs, int step_axis) : step_axis(step_axis) {
    if (!has_arity(call, inputs, 1)) return;
    const hawkeye_tensor& q = call->in[0];
    for (const hawkeye_tensor* tensor : {&q, call->in + 1, call->in + 2, call->out}) {
      if (!is(*tensor, HAWKEYE_BF16, 4) || !same_shape(*tensor, q)) return;
    }
    if (q.shape[3] != 64 && q.shape[3] != 128) return;
    if (element_count(q) == 0 || element_count(q) / q.shape[3] > INT32_MAX / 2) return;
    batch = q.shape[0], heads = q.shape[3 - step_axis], steps = q.shape[step_axis];
    dim = q.shape[3];
  }

  int tiles() const { return ceil_div(steps, kTile); }
  int jobs() const { return batch * heads * tiles(); }
  int64_t step_stride() const { return step_axis == 1 ? int64_t{heads} * dim : dim; }
  int64_t head_stride() const { return step_axis == 1 ? dim : int64_t{steps} * dim; }
  int64_t batch_stride() const { return int64_t{heads} * steps * dim; }
  /// From q . k to bits.
  float scale() const { return kLog2E / sqrtf(dim); }

  /// The same call, as the attention family takes it.
  families::attention::Problem problem(const hawkeye_call* call) const {
    const auto strided = [&](const hawkeye_tensor& tensor) {
      return families::attention::Strided{tensor.data, batch_stride(), head_stride(),
                                          step_stride()};
    };
    return {.batch = batch,
            .heads = heads,
            .key_heads = heads,
            .queries = steps,
            .keys = steps,
            .scale = 1 / sqrtf(dim),
            .q = strided(call->in[0]),
            .k = strided(call->in[1]),
            .v = strided(call->in[2]),
            .out = strided(call->out[0])};
  }
};

/// One tile of queries, against `steps` tiles of keys from its own backwards. No steps: the end.
struct alignas(16) Job {
  int batch, head, tile, steps;
};

class JobList {
 public:
  /// `gates` is [batch, head, tile], if the op has any.
  JobList(const Sizes& sizes, int section_jobs, const GateTile* gates)
      : heads_(sizes.heads),
        order_{sizes.batch * sizes.heads, sizes.tiles(), ceil_div(section_jobs, sizes.tiles())},
        gates_(gates) {}

  /// By a whole warp.
  template <bool kGated>
  __device__ Job at(unsigned index) const {
    if (index >= order_.jobs()) return {};
    const auto [sequence, tile] = order_.at(index);
    Job job{sequence / heads_, sequence % heads_, tile, tile + 1};
    if constexpr (kGated) job.steps -= oldest_needed_tile(gates_of(job), tile);
    return job;
  }

  __device__ const GateTile* gates_of(const Job& job) const {
    return gates_ + (job.batch * heads_ + job.head) * order_.tiles;
  }

  int section_jobs() const { return order_.section * order_.tiles; }
  const GateTile* gates() const { return gates_; }

 private:
  int heads_;
  families::attention::JobOrder order_;
  const GateTile* gates_;
};

}  // namespace hawkeye::flash

#endif
