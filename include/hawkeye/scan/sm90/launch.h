// `workspace` and `run` of scan/hooks.h, on Hopper.
#ifndef HAWKEYE_SCAN_SM90_LAUNCH_H
#define HAWKEYE_SCAN_SM90_LAUNCH_H

#include <hawkeye/scan/sm90/helped.h>
#include <hawkeye/shapes.h>

#include <initializer_list>

namespace hawkeye::families::scan {
namespace sm90 {

inline bool serves(const Problem& problem) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // Coordinates and the grid are 32-bit.
  return (problem.size == 64 || problem.size == 128) && problem.batch >= 1 && problem.heads >= 1 &&
         problem.steps >= 1 && problem.steps <= kLimit &&
         problem.batch * problem.heads * problem.size <= kLimit;
}

template <typename H>
int summarized_segments(const Problem& problem, Tuning tuning) {
  return (problem.steps - 1) / (int64_t{kChunk} * segment_chunks<H>(problem, tuning.first_percent));
}

template <typename H>
LaunchShape helped_shape(const Problem& problem) {
  return {.grid = static_cast<unsigned>(problem.batch * problem.heads * Helped<H>::kBlocks),
          .block = kScanThreads,
          .shared_bytes = sizeof(ScanPipeline<Helped<H>>),
          .cluster = Helped<H>::kBlocks,
          .overlap_previous = true};
}

template <typename H, Tuning kTuning>
constexpr bool kMayBeHelped = HasStrength<H> && kTuning.helped;

/// Where all its blocks run at once, and time would be cut in two at most.
template <typename H>
bool suits_help(const Problem& problem) {
  const LaunchShape shape = helped_shape<H>(problem);
  const int64_t blocks = problem.batch * problem.heads * shape.cluster;
  return problem.size == 2 * kChunk && blocks <= sm_count() &&
         summarized_segments<H>(problem, {.first_percent = 50}) <= 1 &&
         blocks <= resident_blocks(helped_scan<Helped<H>, Arguments<H, 2 * kChunk>>, shape);
}

template <Tuning kTuning, int kSize, typename H>
int run_size(const H& hooks, const Problem& problem, const hawkeye_call* call, void* workspace) {
  static_assert(kTuning.first_percent >= 50 && kTuning.first_percent <= 100);
  Arguments<H, kSize> in{{},
                         hooks,
                         problem.scale,
                         problem.first_state,
                         problem.last_state,
                         static_cast<Summary<H, kSize>*>(workspace),
                         summarized_segments<H>(problem, kTuning)};
  const auto tensor = [&](const bf16* data) {
    return hawkeye_tensor{const_cast<bf16*>(data),
                          HAWKEYE_BF16,
                          4,
                          {problem.batch, problem.steps, problem.heads, kSize}};
  };
  if (!describe_scan(in, tensor(problem.q), tensor(problem.k), tensor(problem.v),
                     tensor(problem.out))) {
    return HAWKEYE_UNSUPPORTED;
  }
  if constexpr (kMayBeHelped<H, kTuning> && kSize == 2 * kChunk) {
    if (suits_help<H>(problem)) {
      in.summarized = 0;
      return launch(helped_scan<Helped<H>, decltype(in)>, helped_shape<H>(problem), call, in);
    }
  }
  in.segment_chunks = segment_chunks<H>(problem, kTuning.first_percent);
  const unsigned values = problem.batch * problem.heads * kSize, blocks = values / kChunk;
  int error = 0;
  if (in.summarized > 0) {
    error = launch_scan_grid<Recurrence<H, kSize, false, kTuning.multicast>>(
        call, in, dim3(blocks, in.summarized, HasStrength<H> && in.summarized > 1 ? 2 : 1));
  }
  if (!error && in.summarized > 1) {
    error = launch(
        join_segments<H, kSize>,
        {.grid = values / kJoinedValues, .block = kJoinedValues * kSize, .overlap_previous = true},
        call, in);
  }
  return error ? error
               : launch_scan_grid<Recurrence<H, kSize, true, kTuning.multicast>>(
                     call, in, dim3(blocks, in.summarized + 1));
}

}  // namespace sm90

/// The problem of a call whose first inputs are q, k and v, and whose first output is like them,
/// with a scale of 1 / sqrt(size). Empty, and so declined, for any other call.
inline Problem problem_of(const hawkeye_call* call) {
  if (call->n_in < 3 || call->n_out < 1 || call->n_scalars != 0) return {};
  const hawkeye_tensor* in = call->in;
  for (const hawkeye_tensor* tensor : {in, in + 1, in + 2, call->out}) {
    if (!is(*tensor, HAWKEYE_BF16, 4) || !same_shape(*tensor, *in)) return {};
  }
  const int64_t* shape = in->shape;
  return {shape[0],
          shape[1],
          shape[2],
          shape[3],
          1 / sqrtf(shape[3]),
          data<bf16>(in[0]),
          data<bf16>(in[1]),
          data<bf16>(in[2]),
          data<bf16>(call->out[0])};
}

/// In bytes. The problem's pointers may be null.
template <typename H, Tuning kTuning = Tuning{}>
size_t workspace(const Problem& problem) {
  if (!sm90::serves(problem)) return 0;
  if constexpr (sm90::kMayBeHelped<H, kTuning>) {
    if (sm90::suits_help<H>(problem))
      return problem.batch * problem.heads * sm90::Helped<H>::kParcels * sizeof(sm90::Parcel);
  }
  return problem.batch * problem.heads * sm90::summarized_segments<H>(problem, kTuning) *
         (problem.size == 64 ? sizeof(sm90::Summary<H, 64>) : sizeof(sm90::Summary<H, 128>));
}

/// Launches on the call's stream, and returns what hawkeye_run should.
template <Tuning kTuning = Tuning{}, typename H>
int run(const H& hooks, const Problem& problem, const hawkeye_call* call, void* workspace) {
  if (!sm90::serves(problem)) return HAWKEYE_UNSUPPORTED;
  return problem.size == 64 ? sm90::run_size<kTuning, 64>(hooks, problem, call, workspace)
                            : sm90::run_size<kTuning, 128>(hooks, problem, call, workspace);
}

}  // namespace hawkeye::families::scan

#endif
