// `workspace` and `run` of scan/hooks.h, on Hopper.
#ifndef HAWKEYE_SCAN_SM90_LAUNCH_H
#define HAWKEYE_SCAN_SM90_LAUNCH_H

#include <hawkeye/scan/sm90/exact_state.h>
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
LaunchShape helped_shape(const Problem& problem) {
  return {.grid = static_cast<unsigned>(problem.batch * problem.heads * Helped<H>::kBlocks),
          .block = kScanThreads,
          .shared_bytes = sizeof(ScanPipeline<Helped<H>>),
          .cluster = Helped<H>::kBlocks,
          .overlap_previous = true};
}

/// How a pass cuts time.
struct Cut {
  int segment_chunks, summarized;

  static Cut of(const Problem& problem, int segment_chunks) {
    return {segment_chunks, static_cast<int>(problem.steps - 1) / kChunk / segment_chunks};
  }

  template <typename H>
  size_t bytes(const Problem& problem) const {
    return problem.batch * problem.heads * summarized *
           (problem.size == 64 ? sizeof(Summary<H, 64>) : sizeof(Summary<H, 128>));
  }
};

/// The launches of a call, and their parts of the workspace.
template <typename H, Tuning kTuning>
class Plan {
 public:
  explicit Plan(const Problem& problem)
      : problem_(problem), blocks_(problem.batch * problem.heads * problem.size / kChunk) {
    const bool has_little_room = HasStrength<H> && most_segments<H>(problem, 1) <= 2;
    // The exact state makes better use of that room than a cut in two, or help.
    const bool leaves_room =
        kTuning.exact_state && has_little_room && static_cast<int>(blocks_) <= sm_count() / 2;
    is_helped_ = has_little_room && !leaves_room && has_room_for_help();
    const int first_percent = is_helped_ || leaves_room ? 100 : kTuning.first_percent;
    cut_ = Cut::of(problem, segment_chunks<H>(problem, first_percent));
    if constexpr (kTuning.exact_state) {
      const int chunks = ceil_div(problem.steps, kChunk);
      exact_cut_ = Cut::of(problem, ceil_div(chunks, most_segments<H>(problem, 0)));
      exact_cut_.summarized += exact_cut_.summarized > 0;
    }
  }

  size_t bytes() const { return bytes_for_outputs() + exact_cut_.template bytes<H>(problem_); }

  template <int kSize>
  int run(const H& hooks, const hawkeye_call* call, void* workspace) const {
    Arguments<H, kSize> in{{}, hooks, problem_.scale, problem_.first_state};
    const auto tensor = [&](const bf16* data) {
      return hawkeye_tensor{const_cast<bf16*>(data),
                            HAWKEYE_BF16,
                            4,
                            {problem_.batch, problem_.steps, problem_.heads, kSize}};
    };
    if (!describe_scan(in, tensor(problem_.q), tensor(problem_.k), tensor(problem_.v),
                       tensor(problem_.out))) {
      return HAWKEYE_UNSUPPORTED;
    }
    const auto cut_as = [&](const Cut& cut, size_t offset) {
      in.segment_chunks = cut.segment_chunks, in.summarized = cut.summarized;
      in.summaries = reinterpret_cast<Summary<H, kSize>*>(static_cast<char*>(workspace) + offset);
    };
    cut_as(cut_, 0);
    const int error = run_for_outputs(in, call);
    if constexpr (kTuning.exact_state) {
      if (!error && problem_.last_state) {
        cut_as(exact_cut_, bytes_for_outputs());
        in.last_state = problem_.last_state;
        return summarize<ExactState<H, kSize, kTuning.multicast>>(in, call);
      }
    }
    return error;
  }

 private:
  static_assert(kTuning.first_percent >= 50 && kTuning.first_percent <= 100);
  static constexpr bool kMayBeHelped = HasStrength<H> && kTuning.helped;

  /// All its blocks must run at once.
  bool has_room_for_help() const {
    if constexpr (kMayBeHelped) {
      const LaunchShape shape = helped_shape<H>(problem_);
      const int64_t blocks = problem_.batch * problem_.heads * shape.cluster;
      return problem_.size == 2 * kChunk && blocks <= sm_count() &&
             blocks <= resident_blocks(helped_scan<Helped<H>, Arguments<H, 2 * kChunk>>, shape);
    }
    return false;
  }

  size_t bytes_for_outputs() const {
    if constexpr (kMayBeHelped) {
      if (is_helped_) return problem_.batch * problem_.heads * Helped<H>::kParcels * sizeof(Parcel);
    }
    return cut_.template bytes<H>(problem_);
  }

  template <typename Op, int kSize>
  int summarize(const Arguments<H, kSize>& in, const hawkeye_call* call) const {
    const bool is_joined = in.summarized > 1;
    const int error = launch_scan_grid<Op>(
        call, in, dim3(blocks_, max(in.summarized, 1), HasStrength<H> && is_joined ? 2 : 1));
    if (error || !is_joined) return error;
    return launch(join_segments<H, kSize>,
                  {.grid = blocks_ * (kChunk / kJoinedValues),
                   .block = kJoinedValues * kSize,
                   .overlap_previous = true},
                  call, in);
  }

  template <int kSize>
  int run_for_outputs(Arguments<H, kSize> in, const hawkeye_call* call) const {
    if (in.summarized > 0) {
      if (const int error = summarize<Recurrence<H, kSize, false, kTuning.multicast>>(in, call))
        return error;
    }
    if (!kTuning.exact_state) in.last_state = problem_.last_state;
    if constexpr (kMayBeHelped && kSize == 2 * kChunk) {
      if (is_helped_)
        return launch(helped_scan<Helped<H>, decltype(in)>, helped_shape<H>(problem_), call, in);
    }
    return launch_scan_grid<Recurrence<H, kSize, true, kTuning.multicast>>(
        call, in, dim3(blocks_, in.summarized + 1));
  }

  const Problem& problem_;
  unsigned blocks_;
  bool is_helped_;
  Cut cut_, exact_cut_ = {};
};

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
  return sm90::serves(problem) ? sm90::Plan<H, kTuning>(problem).bytes() : 0;
}

/// Launches on the call's stream, and returns what hawkeye_run should.
template <Tuning kTuning = Tuning{}, typename H>
int run(const H& hooks, const Problem& problem, const hawkeye_call* call, void* workspace) {
  if (!sm90::serves(problem)) return HAWKEYE_UNSUPPORTED;
  const sm90::Plan<H, kTuning> plan(problem);
  return problem.size == 64 ? plan.template run<64>(hooks, call, workspace)
                            : plan.template run<128>(hooks, call, workspace);
}

}  // namespace hawkeye::families::scan

#endif
