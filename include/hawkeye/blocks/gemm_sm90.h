// The Hopper matrix product behind the reference kernels: out[M, N] = A[M, K] W[N, K]^T in BF16.
//
// A persistent block has one producer thread, which fills a ring of stages by TMA, and two consumer
// warpgroups, which each own 64 rows of a 128-row tile. Two blocks form a cluster on vertically
// adjacent tiles; each loads half of the W tile and multicasts it to both.
//
// The epilogue is off the critical path: a finished accumulator is packed into spare registers, and
// is stored 64 columns at a time while the tensor cores work on the next tile.
//
// An op derives from Gemm, hides the hooks that it needs to change, and calls launch_gemm.
#ifndef HAWKEYE_BLOCKS_GEMM_SM90_H
#define HAWKEYE_BLOCKS_GEMM_SM90_H

#include <hawkeye/blocks/multicast_stages.h>
#include <hawkeye/blocks/shapes.h>
#include <hawkeye/blocks/tile_order.h>
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/sm90/stmatrix.h>
#include <hawkeye/sm90/tma.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

namespace hawkeye {

constexpr int kGemmTileM = 128;
constexpr int kGemmCluster = 2;
constexpr int kGemmThreads = 3 * kWarpgroupThreads;
constexpr int kGemmConsumerWarps = 8;
constexpr int kGemmStepBytes = 128;  ///< Of K in one stage: one swizzled row.
constexpr int kGemmChunk = 64;       ///< Columns in one store.

struct GemmTuning {
  int element_bytes = 2;  ///< 2 for BF16 operands, 1 for e4m3.
  int tile_n = 256;
  int band = 8;  ///< See banded_tile; a row of tiles is a cluster's 256 rows.
  /// Steps after which the sum moves out of the tensor cores' accumulator; 0 for never.
  int segment_steps = 0;
  bool defer = true;
  bool reverse = true;
  int stagger = 0;
  bool stream_out = true;
  bool balance = true;
  int store_gap = 0;
};

/// The plain product, and the hooks of other ops.
template <GemmTuning kTuning>
struct Gemm {
  static constexpr GemmTuning kConfig = kTuning;
  static constexpr int kTileN = kTuning.tile_n;
  static constexpr int kOutColumns = kTileN;  ///< Per tile.
  static constexpr int kStepK = kGemmStepBytes / kTuning.element_bytes;

  CUtensorMap a, w, out;
  int rows, columns, steps;

  /// Whether these sizes are served. TMA clips ragged tiles.
  static bool serves(int64_t m, int64_t n, int64_t k) {
    constexpr int64_t kLimit = int64_t{1} << 30;
    return m > 0 && n > 0 && k > 0 && n % 128 == 0 && k % 128 == 0 && m < kLimit && n < kLimit &&
           k < kLimit;
  }

  static bool encode_operand(CUtensorMap& map, const void* data, int64_t height, int64_t k,
                             int box_rows) {
    return encode_tensor_map<2>(map,
                                {data, kTuning.element_bytes, {k, height}, {kStepK, box_rows}});
  }

  /// Sets everything but the map of A.
  bool describe_w_and_out(const void* w_data, void* out_data, int64_t m, int64_t n, int64_t k) {
    rows = static_cast<int>(m);
    columns = static_cast<int>(n);
    // The stores of one tile ride on the first steps of the next. Steps past K load zeros.
    steps = max(static_cast<int>(k / kStepK), kTileN / kGemmChunk);
    return serves(m, n, k) && encode_operand(w, w_data, n, k, kTileN / 2) &&
           encode_tensor_map<2>(out, {out_data, 2, {n, m}, {kGemmChunk, 16}});
  }

  bool describe(const void* a_data, const void* w_data, void* out_data, int64_t m, int64_t n,
                int64_t k) {
    return describe_w_and_out(w_data, out_data, m, n, k) &&
           encode_operand(a, a_data, m, k, kGemmTileM);
  }

  /// Hook: loads 128 rows of A.
  __device__ void load_a(uint32_t to, int row, int step, Mbarrier& full) const {
    tma_load(to, a, {step * kStepK, row}, full);
  }

  /// Hook: loads half of the W rows of the tile at output `column`, for both blocks.
  __device__ void load_w(uint32_t to, int column, int half, int step, Mbarrier& full) const {
    tma_load_multicast(to, w, {step * kStepK, column + half * kTileN / 2}, full, 0b11);
  }

  /// Hook: called by each consumer thread a whole tile before `finish` reads around here.
  __device__ void prefetch(int /*row*/, int /*column*/) const {}

  /// Hook: the output pair at (row, column), from the product rounded to BF16. `pair[kTileN / 8]`
  /// is the product half a tile to the right. The row may be out of bounds; the column is not.
  __device__ uint32_t finish(const uint32_t* pair, int /*row*/, int /*column*/) const {
    return *pair;
  }
};

template <int kTileN>
struct GemmShared {
  struct Stage {
    uint8_t a[kGemmTileM * kGemmStepBytes];
    uint8_t w[kTileN * kGemmStepBytes];
  };
  static constexpr int kStages = 192 * 1024 / sizeof(Stage);

  Stage stages[kStages];
  uint8_t out[kGemmConsumerWarps][2][16 * kGemmChunk * 2];  ///< Each warp alternates between two.
  MulticastStages<kStages, kGemmCluster, kGemmConsumerWarps> ring;
};

namespace detail {

/// The output tiles of this block, in order.
template <typename Op>
class BlockTiles {
 public:
  __device__ explicit BlockTiles(const Op& op)
      : rows_(ceil_div(op.rows, kGemmCluster * kGemmTileM)),
        columns_(ceil_div(op.columns, Op::kOutColumns)) {}

  __device__ bool done() const { return index_ >= rows_ * columns_; }
  __device__ void advance() { index_ += gridDim.x / kGemmCluster; }

  /// In elements.
  __device__ TilePosition corner() const {
    const TilePosition tile = banded_tile<Op::kConfig.band>(index_, rows_, columns_);
    const int rank = blockIdx.x % kGemmCluster;
    return {(tile.row * kGemmCluster + rank) * kGemmTileM, tile.column * Op::kOutColumns};
  }

 private:
  uint32_t rows_, columns_, index_ = blockIdx.x / kGemmCluster;
};

template <typename Op, typename Shared>
__device__ inline void gemm_produce(const Op& op, Shared& shared) {
  const int half = blockIdx.x % kGemmCluster;
  Ring<Shared::kStages> at;
  bool backwards = false;  // Every other tile, so that it starts on what the last one left in L2.
  for (BlockTiles tiles(op); !tiles.done(); tiles.advance()) {
    const auto [row, column] = tiles.corner();
#pragma unroll 1
    for (int count = 0; count < op.steps; ++count, at.advance()) {
      const int step = backwards ? op.steps - 1 - count : count;
      auto& stage = shared.stages[at.stage];
      Mbarrier& full = shared.ring.acquire(at, sizeof(stage));
      op.load_w(shared_address(stage.w) + half * sizeof(stage.w) / 2, column, half, step, full);
      op.load_a(shared_address(stage.a), row, step, full);
    }
    backwards ^= Op::kConfig.reverse;
  }
  shared.ring.drain(at);
}

/// One warp's 16 finished rows, on their way out.
template <typename Op>
class PendingRows {
 public:
  static constexpr int kPairs = Op::kTileN / 4;

  __device__ PendingRows(const Op& op, uint32_t staging) : op_(op), staging_(staging) {}

  __device__ void set(const float (&d)[2 * kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) pairs_[i] = pack_bf16(d[2 * i], d[2 * i + 1]);
  }

  __device__ void add(const float (&d)[2 * kPairs]) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float2 sum = unpack_bf16(pairs_[i]);
      pairs_[i] = pack_bf16(sum.x + d[2 * i], sum.y + d[2 * i + 1]);
    }
  }

  __device__ void send_to(int row, int column) {
    row_ = row;
    column_ = column;
  }

  /// `chunk` is a constant after unrolling, since registers cannot be indexed at run time.
  __device__ void store(int chunk) {
    const int column = column_ + chunk * kGemmChunk;
    if (chunk >= Op::kOutColumns / kGemmChunk || column >= op_.columns) return;
    const int lane = lane_index();
    const uint32_t box = staging_ + chunk % 2 * (16 * kGemmChunk * 2);
    if (elect_one()) tma_store_wait_read<1>();
    __syncwarp();
#pragma unroll
    for (int j = 0; j < kGemmChunk / 16; ++j) {
      uint32_t result[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        result[i] = op_.finish(&pairs_[16 * chunk + 4 * j + i], row_ + lane / 4 + 8 * (i % 2),
                               column + 16 * j + 8 * (i / 2) + 2 * (lane % 4));
      }
      stmatrix_x4(box + swizzled_offset(lane % 16, 32 * j + 16 * (lane / 16)), result);
    }
    fence_proxy_async();
    __syncwarp();
    if (elect_one()) {
      tma_store(op_.out, {column, row_}, box,
                Op::kConfig.stream_out ? Evict::kFirst : Evict::kNormal);
      tma_store_commit();
    }
  }

  __device__ void store_all() {
#pragma unroll
    for (int chunk = 0; chunk < Op::kOutColumns / kGemmChunk; ++chunk) store(chunk);
  }

 private:
  const Op& op_;
  uint32_t staging_;
  uint32_t pairs_[kPairs];
  int row_ = 0, column_ = op_.columns;  ///< Nothing is pending at first.
};

template <typename Op, typename Shared>
__device__ inline void gemm_consume(const Op& op, Shared& shared) {
  constexpr int kSegment = Op::kConfig.segment_steps;
  constexpr int kChunks = Op::kTileN / kGemmChunk;
  const int warp = warp_index() - 4;
  const uint64_t a =
      descriptor_k_major(shared_address(shared.stages[0].a) + warp / 4 * 64 * kGemmStepBytes);
  const uint64_t w = descriptor_k_major(shared_address(shared.stages[0].w));
  PendingRows<Op> pending(op, shared_address(shared.out[warp]));
  Ring<Shared::kStages> at;
  float d[Op::kTileN / 2];
  uint32_t previous_stage = 0;
  const int gap = Op::kConfig.store_gap
                      ? min(Op::kConfig.store_gap,
                            (kSegment ? min(kSegment, op.steps) : op.steps) / kChunks - 1)
                      : 0;
  bool lead = Op::kConfig.stagger;
  if (Op::kConfig.stagger && warp >= 4) {
    named_barrier_sync(1, 256);
    lead = false;
  }

  // Starts one step, and frees the stage of the one before.
  const auto multiply = [&](bool first) {
    const uint32_t offset = at.stage * (sizeof(typename Shared::Stage) / 16);
    shared.ring.wait_full(at);
    wgmma_fence();
#pragma unroll
    for (int k = 0; k < kGemmStepBytes / 16; k += 2) {
      if constexpr (Op::kConfig.element_bytes == 1) {
        wgmma_e4m3(d, a + offset + k, w + offset + k, !first || k > 0);
      } else {
        wgmma_bf16(d, a + offset + k, w + offset + k, !first || k > 0);
      }
    }
    wgmma_commit();
    if (!first) {
      wgmma_wait<1>();
      shared.ring.release(previous_stage);
    }
    previous_stage = at.stage;
    at.advance();
  };
  const auto complete = [&](int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) multiply(false);
    wgmma_wait<0>();
    fence_registers(d);
    shared.ring.release(previous_stage);
  };

  for (BlockTiles tiles(op); !tiles.done(); tiles.advance()) {
#pragma unroll
    for (int step = 0; step < kChunks; ++step) {
      multiply(step == 0);
      if (step + 1 == Op::kConfig.stagger && lead) named_barrier_arrive(1, 256);
      if (Op::kConfig.defer) pending.store(step);
#pragma unroll 1
      for (int i = 0; i < gap; ++i) multiply(false);
    }
    lead = false;
    const auto [row, column] = tiles.corner();
    pending.send_to(row + 16 * warp, column);
    op.prefetch(row + 16 * warp, column);
    complete((kSegment ? min(kSegment, op.steps) : op.steps) - kChunks * (1 + gap));
    pending.set(d);
    if constexpr (kSegment > 0) {
      for (int done = kSegment; done < op.steps; done += kSegment) {
        multiply(true);
        complete(min(kSegment, op.steps - done) - 1);
        pending.add(d);
      }
    }
    if (!Op::kConfig.defer) pending.store_all();
  }
  if (Op::kConfig.defer) pending.store_all();
  if (elect_one()) tma_store_wait_read();
}

}  // namespace detail

/// For every thread. Returns once the barriers are ready and the previous kernel has ended.
template <typename Op>
__device__ inline auto& gemm_set_up(const Op& op) {
  using Shared = GemmShared<Op::kTileN>;
  auto& shared = dynamic_shared<Shared>();
  if (threadIdx.x == 0) {
    shared.ring.init();
    fence_mbarrier_init();
  } else if (threadIdx.x == 32) {
    prefetch_tensor_map(op.w);
    prefetch_tensor_map(op.a);
    prefetch_tensor_map(op.out);
  }
  cluster_sync_relaxed();
  grid_dependency_wait();
  return shared;
}

/// The kernel's body, for every thread.
template <typename Op>
__device__ inline void gemm_run(const Op& op, GemmShared<Op::kTileN>& shared) {
  if (warpgroup_index() == 0) {
    setmaxnreg_decrease<40>();
    if (warp_index() == 0 && elect_one()) detail::gemm_produce(op, shared);
  } else {
    setmaxnreg_increase<232>();
    detail::gemm_consume(op, shared);
  }
}

template <typename Op>
__global__ void __launch_bounds__(kGemmThreads, 1) gemm_kernel(const __grid_constant__ Op op) {
  gemm_run(op, gemm_set_up(op));
}

/// How to launch a kernel that calls gemm_run(op).
template <typename Kernel, typename Op>
LaunchShape gemm_launch_shape(Kernel kernel, const Op& op) {
  LaunchShape shape{.block = kGemmThreads,
                    .shared_bytes = sizeof(GemmShared<Op::kTileN>),
                    .cluster = kGemmCluster};
  const int tiles =
      ceil_div(op.rows, kGemmCluster * kGemmTileM) * ceil_div(op.columns, Op::kOutColumns);
  shape.grid = Op::kConfig.balance ? persistent_grid(kernel, shape, tiles) : 2 * min(tiles, 66);
  return shape;
}

/// With `overlap_previous`, the set-up runs beside the kernel that prepares the operands.
template <typename Op>
int launch_gemm(const Op& op, const hawkeye_call* call, bool overlap_previous = false) {
  LaunchShape shape = gemm_launch_shape(gemm_kernel<Op>, op);
  shape.overlap_previous = overlap_previous;
  return launch(gemm_kernel<Op>, shape, call, op);
}

}  // namespace hawkeye

#endif
