// Where the scan family's warpgroup gets its first state, and leaves its last.
#ifndef HAWKEYE_SCAN_SM90_STATES_H
#define HAWKEYE_SCAN_SM90_STATES_H

#include <hawkeye/scan/sm90/segments.h>

namespace hawkeye::families::scan::sm90 {

/// A pass without kOutputs summarizes its segment (segments.h). Its blocks with a blockIdx.z of 1
/// find the transition.
template <typename H, int kSize, bool kOutputs>
class States {
 public:
  using State = float[kSize / 2];  ///< An accumulator of [value, key].

  __device__ static bool finds_transition() {
    return HasStrength<H> && !kOutputs && blockIdx.z == 1;
  }

  __device__ __forceinline__ static void load(State& state, const Arguments<H, kSize>& in,
                                              const ScanTask& task) {
    if (finds_transition()) {
      for_each(state, task, [](float& element, int value, int key) { element = value == key; });
    } else if (kOutputs && blockIdx.y > 0) {
      grid_dependency_wait();
      const auto& before = in.summary(sequence(task), blockIdx.y - 1).written;
      for_each(state, task,
               [&](float& element, int value, int key) { element = __ldcg(&before[value][key]); });
    } else if (blockIdx.y == 0 && in.first_state) {
      const float* first = in.first_state + int64_t{sequence(task)} * kSize * kSize;
      for_each(state, task,
               [&](float& element, int value, int key) { element = first[key * kSize + value]; });
    }
  }

  /// `decay` is the segment's, for the key of this thread's number.
  __device__ __forceinline__ static void save(State& state, float decay,
                                              const Arguments<H, kSize>& in, const ScanTask& task) {
    if (!kOutputs && in.summarized > 0) {
      auto& summary = in.summary(sequence(task), blockIdx.y);
      auto* to = finds_transition() ? summary.transition : summary.written;
      for_each(state, task, [&](float element, int value, int key) { to[value][key] = element; });
      if (!HasStrength<H> && task.tile % kTiles == 0 && threadIdx.x % kWarpgroupThreads < kSize)
        summary.transition[0][threadIdx.x % kSize] = decay;
    } else if (static_cast<int>(blockIdx.y) == in.summarized && in.last_state) {
      float* last = in.last_state + int64_t{sequence(task)} * kSize * kSize;
      for_each(state, task,
               [&](float element, int value, int key) { last[key * kSize + value] = element; });
    }
  }

 private:
  static constexpr int kTiles = kSize / kChunk;

  __device__ static int sequence(const ScanTask& task) {
    return task.batch * task.arguments.heads + task.head;
  }

  /// Calls `use(element, value, key)`.
  __device__ __forceinline__ static void for_each(State& state, const ScanTask& task, auto use) {
    const int value = task.tile % kTiles * kChunk + 16 * warp_in_group() + lane_index() / 4;
    const int key = lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < kSize / 2; ++i)
      use(state[i], value + i / 2 % 2 * 8, key + i / 4 * 8 + i % 2);
  }
};

}  // namespace hawkeye::families::scan::sm90

#endif
