// Causal attention on any NVIDIA chip: checking a call, and cutting it into jobs.
#ifndef HAWKEYE_ATTENTION_JOBS_H
#define HAWKEYE_ATTENTION_JOBS_H

#include <hawkeye/attention/forget_gates.h>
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
};

/// One tile of queries, against `steps` tiles of keys from its own backwards. No steps: the end.
struct alignas(16) Job {
  int batch, head, tile, steps;
};

/// Jobs go section by section, so that the keys and values in use fit L2, and longest first within
/// a section, so that blocks finish together. An incomplete section comes first.
class JobList {
 public:
  /// `gates` is [batch, head, tile], if the op has any.
  JobList(const Sizes& sizes, int section_jobs, const GateTile* gates)
      : heads_(sizes.heads),
        sequences_(sizes.batch * sizes.heads),
        tiles_(sizes.tiles()),
        section_(ceil_div(section_jobs, tiles_)),
        gates_(gates) {}

  /// By a whole warp.
  template <bool kGated>
  __device__ Job at(unsigned index) const {
    const int rank = index / tiles_;
    if (rank >= sequences_) return {};
    const int remainder = sequences_ % section_;
    const int size = rank < remainder ? remainder : section_;
    const int first = rank < remainder ? 0 : rank - (rank - remainder) % size;
    const int within = index - first * tiles_;
    const int sequence = first + within % size, tile = tiles_ - 1 - within / size;
    Job job{sequence / heads_, sequence % heads_, tile, tile + 1};
    if constexpr (kGated) job.steps -= oldest_needed_tile(gates_of(job), tile);
    return job;
  }

  __device__ const GateTile* gates_of(const Job& job) const {
    return gates_ + (job.batch * heads_ + job.head) * tiles_;
  }

 private:
  int heads_;
  int sequences_;  // Heads in all batch entries.
  int tiles_;      // In one sequence.
  int section_;    // Sequences that are worked on together.
  const GateTile* gates_;
};

}  // namespace hawkeye::flash

#endif
