// The scan family's states in memory, and how time is cut into segments where heads are few.
//
// A segment takes the state before it to  state transition + written.  A first pass finds both for
// every segment but the last, `join_segments` chains them, and a second pass starts each segment
// from its state. Under the delta rule the transition is a matrix: what the segment makes of the
// identity when all values are zero. Otherwise it is a decay for each key.
#ifndef HAWKEYE_SCAN_SM90_SEGMENTS_H
#define HAWKEYE_SCAN_SM90_SEGMENTS_H

#include <hawkeye/scan/hooks.h>
#include <hawkeye/scan/sm90/mainloop.h>

namespace hawkeye::families::scan::sm90 {

/// Of one segment of one head. Matrices are [value, key], as the scanning warps hold them.
template <typename H, int kSize>
struct Summary {
  float written[kSize][kSize];  ///< Once joined, the state after the segment.
  float transition[HasStrength<H> ? kSize : 1][kSize];
};

template <typename H, int kSize>
struct Arguments : ScanArguments {
  H hooks;
  float scale;
  const float* first_state;
  float* last_state;
  Summary<H, kSize>* summaries;  ///< [batch, head, segment]
  int summarized;                ///< Segments: all but the last, or for an exact state all or none.

  __device__ auto& summary(int sequence, int segment) const {
    return summaries[int64_t{sequence} * summarized + segment];
  }
};

/// As many as fit one round of blocks. Under the delta rule a summary takes two of those.
template <typename H>
int most_segments(const Problem& problem, int unsummarized) {
  constexpr int kFewestChunks = 4, kMost = 17;
  const int chunks = ceil_div(problem.steps, kChunk);
  const int room = sm_count() / (problem.batch * problem.heads * problem.size / kChunk);
  return max(
      min(min(HasStrength<H> ? room / 2 + unsummarized : room, chunks / kFewestChunks), kMost), 1);
}

/// The segments' length in chunks.
template <typename H>
int segment_chunks(const Problem& problem, int first_percent) {
  const int chunks = ceil_div(problem.steps, kChunk), segments = most_segments<H>(problem, 1);
  return segments == 2 ? ceil_div(int64_t{chunks} * first_percent, 100)
                       : ceil_div(chunks, segments);
}

constexpr int kJoinedValues = 4;  ///< Rows of a state, in one block.

/// A thread owns one element of the state. For the product, it takes a share of the depth instead,
/// for all of the block's rows. The end of the chain also goes to a `last_state`.
template <typename H, int kSize>
__global__ void __launch_bounds__(kJoinedValues* kSize)
    join_segments(const __grid_constant__ Arguments<H, kSize> in) {
  constexpr int kShare = kSize / kJoinedValues;
  __shared__ float before[kSize][kJoinedValues], parts[kJoinedValues][kJoinedValues][kSize];
  follow_previous_kernel();
  const int sequence = blockIdx.x / kShare, row = threadIdx.x / kSize, key = threadIdx.x % kSize;
  const int value = blockIdx.x % kShare * kJoinedValues + row;
  float state = in.summary(sequence, 0).written[value][key];
#pragma unroll 1
  for (int segment = 1; segment < in.summarized; ++segment) {
    auto& summary = in.summary(sequence, segment);
    const float written = summary.written[value][key];
    if constexpr (HasStrength<H>) {
      float transition[kShare], sums[kJoinedValues] = {};
#pragma unroll
      for (int i = 0; i < kShare; ++i) transition[i] = summary.transition[row * kShare + i][key];
      before[key][row] = state;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kShare; ++i) {
#pragma unroll
        for (int r = 0; r < kJoinedValues; ++r)
          sums[r] += before[row * kShare + i][r] * transition[i];
      }
#pragma unroll
      for (int r = 0; r < kJoinedValues; ++r) parts[row][r][key] = sums[r];
      __syncthreads();
      state = written;
#pragma unroll
      for (const auto& part : parts) state += part[row][key];
    } else {
      state = state * summary.transition[0][key] + written;
    }
    summary.written[value][key] = state;
  }
  if (in.last_state) in.last_state[(int64_t{sequence} * kSize + key) * kSize + value] = state;
}

}  // namespace hawkeye::families::scan::sm90

#endif
