// Column sums on GPUs. Blocks stay resident and take rows in turn, each thread with the sums of its
// own columns in registers. A second launch adds the blocks' sums in a fixed order.
#ifndef HAWKEYE_ROWS_DEVICE_COLUMN_SUMS_H
#define HAWKEYE_ROWS_DEVICE_COLUMN_SUMS_H

#include <hawkeye/rows/device/mainloop.h>
#ifndef __HIP__
#include <hawkeye/sm90/kernel_order.h>
#endif

namespace hawkeye::families::rows {

HAWKEYE_HOOK void follow_previous_launch() {
#ifndef __HIP__
  if constexpr (kFromHopperOn) follow_previous_kernel();
#endif
}

inline LaunchShape overlapping(unsigned blocks, dim3 threads) {
  LaunchShape shape{blocks, threads};
#ifndef __HIP__
  shape.overlap_previous = kFromHopperOn;
#endif
  return shape;
}

/// nvcc cannot give a kernel a struct as a template argument.
template <typename RowHooks, int kValues, int kBlockThreads>
struct Summing {
  static constexpr Tuning kTuning{.values = kValues, .threads = kBlockThreads};
  using Plan = Layout<RowHooks::kShape, kTuning>;
  using Part = Row<RowHooks::kShape, kTuning, Exchange>;
  static constexpr int kThreads = Plan::kMostThreads;
  static_assert(!Plan::kWide, "a row with reductions and column sums must fit one block");
  static_assert(RowHooks::kColumnSums <= kMostColumnSums);
};

/// Stores one run of each thread, summed over the block's rows, at `to`. `columns` are left there.
template <int kRun, int kThreads>
HAWKEYE_HOOK void store_block_sums(float* to, int columns, const float* own,
                                   const Geometry& geometry) {
  __shared__ float staged[kThreads * kRun];
  const int thread = threadIdx.y * geometry.lanes + threadIdx.x, span = geometry.lanes * kRun;
  __syncthreads();
#pragma unroll
  for (int lane = 0; lane < kRun; ++lane) staged[thread * kRun + lane] = own[lane];
  __syncthreads();
#pragma unroll 1
  for (int i = thread; i < span && i < columns; i += geometry.lanes * geometry.rows) {
    float total = staged[i];
    for (int row = 1; row < geometry.rows; ++row) total += staged[row * span + i];
    to[i] = total;
  }
}

/// Does the work of `whole` blocks, and leaves float[parts][kColumnSums][width] in `partial`.
template <typename RowHooks, typename Chosen>
__global__ void __launch_bounds__(Chosen::kThreads)
    by_rows_with_sums(HAWKEYE_IN_PLACE RowHooks hooks, HAWKEYE_IN_PLACE Grid grid, unsigned whole,
                      float* partial) {
  constexpr int kRun = RowHooks::kShape.run, kRuns = Chosen::Plan::kRuns;
  // Rows take these in turn, so that none waits for the row before it to be read.
  __shared__ Exchange shared[2];
  ColumnSums<kRun> sums[kRuns] = {};
  follow_previous_launch();
  int turn = 0;
#pragma unroll 1
  for (unsigned block = blockIdx.x; block < whole; block += gridDim.x, turn ^= 1) {
    unsigned own = block;  // Keeps every load after the wait.
    asm volatile("" : "+" HAWKEYE_REGISTER(own));
    typename Chosen::Part row(grid, own, shared[turn], sums);
    hooks(row);
  }
  const Geometry geometry = Chosen::Part::geometry_of(grid);
  const int width = geometry.runs * kRun, span = geometry.lanes * kRun;
  partial += int64_t{blockIdx.x / geometry.slices} * RowHooks::kColumnSums * width;
#pragma unroll
  for (int sum = 0; sum < RowHooks::kColumnSums; ++sum) {
#pragma unroll
    for (int slot = 0; slot < kRuns; ++slot) {
      const int first = (blockIdx.x % geometry.slices * kRuns + slot) * span;
      store_block_sums<kRun, Chosen::kThreads>(partial + int64_t{sum} * width + first,
                                               width - first, sums[slot].of[sum], geometry);
    }
  }
}

constexpr int kFinishThreads = 512;

/// Threads along x have a column each, and those along y share its parts.
template <typename RowHooks>
__global__ void __launch_bounds__(kFinishThreads)
    finish_columns(HAWKEYE_IN_PLACE RowHooks hooks, const float* partial, int parts, int width) {
  constexpr int kSums = RowHooks::kColumnSums;
  __shared__ float staged[kSums][kFinishThreads];
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  float sums[kSums] = {};
  follow_previous_launch();
#pragma unroll 8
  for (int part = column < width ? threadIdx.y : parts; part < parts; part += blockDim.y) {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum)
      sums[sum] += partial[(int64_t{part} * kSums + sum) * width + column];
  }
#pragma unroll
  for (int sum = 0; sum < kSums; ++sum)
    staged[sum][threadIdx.y * blockDim.x + threadIdx.x] = sums[sum];
  __syncthreads();
  if (threadIdx.y != 0 || column >= width) return;
#pragma unroll 8
  for (int other = threadIdx.x + blockDim.x; other < kFinishThreads; other += blockDim.x) {
#pragma unroll
    for (int sum = 0; sum < kSums; ++sum) sums[sum] += staged[sum][other];
  }
  hooks.finish(column, sums);
}

template <typename RowHooks, Tuning kTuning>
struct SummingLaunch {
  using Chosen = Summing<RowHooks, kTuning.values, kTuning.threads>;

  Cover whole;
  int parts = 0;  ///< Of the rows. Each has a block for every slice.

  explicit SummingLaunch(const Problem& problem)
      : whole(cover<RowHooks::kShape, kTuning>(problem)) {
    if (whole.blocks == 0) return;
    // With fewer, a part's sums would be much of what it moves.
    constexpr int kFewestRows = RowHooks::kShape.reduces ? 8 : 16;
    const Geometry& geometry = whole.grid.geometry;
    const int groups = whole.blocks / geometry.slices;
    const int resident = resident_blocks(by_rows_with_sums<RowHooks, Chosen>, {1, whole.threads()});
    const int rounds =
        ceil_div(groups, resident > geometry.slices ? resident / geometry.slices : 1);
    const int fewest_rounds = ceil_div(kFewestRows, geometry.rows);
    parts = ceil_div(groups, rounds > fewest_rounds ? rounds : fewest_rounds);
  }
};

template <SumsColumns RowHooks, Tuning kTuning>
size_t workspace(const Problem& problem) {
  const size_t parts = SummingLaunch<RowHooks, kTuning>(problem).parts;
  return parts * RowHooks::kColumnSums * problem.width * sizeof(float);
}

template <Tuning kTuning, SumsColumns RowHooks>
int run(const RowHooks& hooks, const Problem& problem, const hawkeye_call* call, void* workspace) {
  using Launch = SummingLaunch<RowHooks, kTuning>;
  const auto [whole, parts] = Launch(problem);
  if (parts == 0 || !workspace) return HAWKEYE_UNSUPPORTED;
  auto* partial = static_cast<float*>(workspace);
  const int error = launch(by_rows_with_sums<RowHooks, typename Launch::Chosen>,
                           overlapping(parts * whole.grid.geometry.slices, whole.threads()), call,
                           hooks, whole.grid, whole.blocks, partial);
  if (error) return error;
  constexpr int kMostWays = kFinishThreads / 8, kPartsInFlight = 8;
  int ways = 1;
  while (ways < kMostWays && ways * kPartsInFlight < parts) ways *= 2;
  const int width = static_cast<int>(problem.width), columns = kFinishThreads / ways;
  return launch(finish_columns<RowHooks>,
                overlapping(ceil_div(width, columns), dim3(columns, ways)), call, hooks, partial,
                parts, width);
}

}  // namespace hawkeye::families::rows

#endif
