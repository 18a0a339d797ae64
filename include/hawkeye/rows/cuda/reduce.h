// Reductions over the threads that share a row: by shuffles in a warp, through shared memory in a
// block, and by st.async in a cluster.
#ifndef HAWKEYE_ROWS_CUDA_REDUCE_H
#define HAWKEYE_ROWS_CUDA_REDUCE_H

#include <hawkeye/cuda/warp.h>
#include <hawkeye/rows/cuda/geometry.h>
#include <hawkeye/sm90/st_async.h>

namespace hawkeye::families::rows {

/// Over aligned groups of `lanes`, or the whole warp if that is less.
HAWKEYE_HOOK float across_lanes(float value, int lanes, auto combine) {
#pragma unroll
  for (int step = 16; step > 0; step /= 2) {
    if (step < lanes) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

// A reduction's state is two floats, of which most use only the first.

struct Adding {
  static HAWKEYE_HOOK float2 identity() { return {0, 0}; }
  static HAWKEYE_HOOK float2 in_warp(float2 part, int lanes) {
    return {across_lanes(part.x, lanes, [](float a, float b) { return a + b; }), 0};
  }
};

struct Largest {
  static HAWKEYE_HOOK float2 identity() { return {-math::kInfinity, 0}; }
  static HAWKEYE_HOOK float2 in_warp(float2 part, int lanes) {
    return {across_lanes(part.x, lanes, [](float a, float b) { return math::max(a, b); }), 0};
  }
};

struct Exponentiating {
  static HAWKEYE_HOOK float2 identity() { return {kLowest, 0}; }
  static HAWKEYE_HOOK float2 in_warp(float2 part, int lanes) {
    const float largest = Largest::in_warp(part, lanes).x;
    return {largest, Adding::in_warp({sum_below({part.x, part.y}, largest), 0}, lanes).x};
  }
};

/// Lives in shared memory. Reductions alternate between two sets of places: a thread can start to
/// write the third only after all have finished reading the first.
template <bool kClusters>
class Exchange {
 public:
  /// By every thread, before any reduction.
  HAWKEYE_HOOK void begin(const Geometry& geometry) {
    if constexpr (kClusters) {
      if (geometry.slices == 1) return;
      if (threadIdx.x == 0) {
        for (Mbarrier& barrier : full_) barrier.init(1);
        fence_mbarrier_init();
      }
      __syncwarp();
      // The matching wait is in the first reduction, so the row's loads hide it.
      asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
    }
  }

  /// `number` counts the row's reductions.
  template <typename Reduction>
  HAWKEYE_HOOK float2 reduce(float2 part, const Geometry& geometry, int number) {
    part = Reduction::in_warp(part, geometry.lanes);
    if (geometry.lanes <= 32) return part;
    const int set = number % 2, warps = geometry.lanes / 32;
    if (lane_index() == 0) of_warp_[set][threadIdx.x / 32] = part;
    __syncthreads();
    part = gather<Reduction>(of_warp_[set], warps);
    if constexpr (kClusters) {
      if (geometry.slices == 1) return part;
      // Each block pushes to all, and waits for all. So none exits while another writes to it.
      if (number == 0) cluster_wait();
      if (threadIdx.x == 0) full_[set].arrive_expect_tx(geometry.slices * sizeof(float2));
      if (threadIdx.x < geometry.slices) {
        st_async(of_slice_[set][cluster_rank()], part, full_[set], threadIdx.x);
      }
      full_[set].wait(number / 2 % 2);
      part = gather<Reduction>(of_slice_[set], geometry.slices);
    }
    return part;
  }

 private:
  static constexpr int kPlaces = 16;

  template <typename Reduction>
  static HAWKEYE_HOOK float2 gather(const float2 (&parts)[kPlaces], int count) {
    const int group = count <= 2 ? 2 : count <= 4 ? 4 : count <= 8 ? 8 : kPlaces;
    const int place = lane_index() & (group - 1);
    return Reduction::in_warp(place < count ? parts[place] : Reduction::identity(), group);
  }

  float2 of_warp_[2][kPlaces], of_slice_[2][kPlaces];
  Mbarrier full_[2];
};

}  // namespace hawkeye::families::rows

#endif
