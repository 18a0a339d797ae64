// Rows of BF16 values held in registers, so that a row-wise op reads and writes each byte once.
//
// A row is cut into slices of one block each. Within a slice, thread x holds vectors x,
// x + blockDim.x, and so on. Rows that need at most a warp share a block, along y.
#ifndef HAWKEYE_ROWS_CUDA_SHARE_H
#define HAWKEYE_ROWS_CUDA_SHARE_H

#include <hawkeye/call.h>
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/cuda/vector_memory.h>
#include <hawkeye/cuda/warp.h>

namespace hawkeye {

struct RowShape {
  int64_t rows;
  int vectors;  ///< In a row.
  int slices;   ///< Blocks that share a row.
};

struct RowPlan {
  RowShape shape;
  LaunchShape launch;
};

/// The width of a BF16 tensor's rows, or 0 if they cannot be cut into 16-byte vectors.
inline int64_t row_width(const hawkeye_tensor& x) {
  if (x.dtype != HAWKEYE_BF16 || x.ndim < 1 || element_count(x) == 0) return 0;
  const int64_t width = x.shape[x.ndim - 1];
  return width % 8 == 0 ? width : 0;
}

/// One thread's share of a row: up to kCount vectors of kWordCount BF16 pairs.
template <int kCount, int kWordCount>
class RowShare {
 public:
  static constexpr int kVectors = kCount;
  static constexpr int kWords = kWordCount;
  static constexpr int kValues = 2 * kWords * kVectors;
  using Vector = Words<kWords>;

  /// Blocks have about `threads` threads, or more where `max_slices` of them could not hold a row.
  static RowPlan plan(const hawkeye_tensor& x, int threads, int max_slices) {
    const int width = static_cast<int>(row_width(x));
    const int slices = min(max_slices, ceil_div(width, threads * kValues));
    const int needed = ceil_div(width, slices * kValues);
    int lanes = 2;  // Two lanes fill a 32-byte sector.
    while (lanes < needed) lanes += min(lanes, 32);
    const int rows_per_block = lanes <= 32 ? 128 / lanes : 1;
    const int64_t rows = element_count(x) / width;
    return {{rows, width / (2 * kWords), slices},
            {.grid = static_cast<unsigned>(ceil_div(rows, rows_per_block) * slices),
             .block = dim3(lanes, rows_per_block)}};
  }

  /// `block` counts the slices of one row, then those of the next.
  __device__ RowShare(const RowShape& shape, unsigned block) {
    const int64_t row = int64_t{block / shape.slices} * blockDim.y + threadIdx.y;
    column_ = block % shape.slices * kVectors * blockDim.x + threadIdx.x;
    first_ = row * shape.vectors + column_;
    remaining_ = row < shape.rows ? shape.vectors - column_ : 0;
  }

  /// Past the end of the row, every pair is `padding`.
  __device__ Vector load(const Vector* matrix, int i, uint32_t padding) const {
    if (!has(i)) return Vector::filled(padding);
    return load_global(matrix + first_ + step(i));
  }

  /// From a single row that all rows share. Needs has(i).
  __device__ Vector load_broadcast(const Vector* row, int i) const {
    return load_global(row + column_ + step(i));
  }

  /// Needs has(i).
  __device__ void store(Vector* matrix, int i, const Vector& vector) const {
    store_global(matrix + first_ + step(i), vector);
  }

  __device__ bool has(int i) const { return step(i) < remaining_; }

 private:
  __device__ static int step(int i) { return i * blockDim.x; }

  int64_t first_;
  int column_;
  int remaining_;
};

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Every thread gets the reduction over its slice. Once per Reduction in a kernel, since the
/// scratch space is not guarded against reuse.
template <typename Reduction>
__device__ inline float reduce_slice(float value, float identity) {
  const auto across_lanes = [](float part, unsigned lanes) {
#pragma unroll
    for (unsigned step = 16; step > 0; step /= 2) {
      const float other = __shfl_xor_sync(kAllLanes, part, step);
      if (step < lanes) part = Reduction{}(part, other);
    }
    return part;
  };
  value = across_lanes(value, blockDim.x);
  if (blockDim.x <= 32) return value;

  __shared__ float of_warp[32];
  const unsigned lane = lane_index();
  if (lane == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  return across_lanes(lane < blockDim.x / 32 ? of_warp[lane] : identity, 32);
}

}  // namespace hawkeye

#endif
