// A released path, kept for the kernels that include it: out[M, N] = A[M, K] W[N, K]^T in BF16, on
// the product family's main loop. An op derives from Gemm (blocks/gemm_op_sm90.h), hides the hooks
// that it changes, and calls launch_gemm. New kernels use product/product.h.
#ifndef HAWKEYE_BLOCKS_GEMM_SM90_H
#define HAWKEYE_BLOCKS_GEMM_SM90_H

#include <hawkeye/blocks/gemm_epilogue_sm90.h>
#include <hawkeye/product/sm90/mainloop.h>

namespace hawkeye {
namespace gemm {

using family::kThreads;
using Shared = family::Shared<kGemmCluster>;

template <int kElementBytes>
struct Element {
  using Type = families::bf16;
};

template <>
struct Element<1> {
  using Type = families::e4m3;
};

template <typename Op>
using Config = family::Config<typename Element<Op::kConfig.element_bytes>::Type, kWeights<Op>,
                              families::product::Tuning{.band = Op::kConfig.band,
                                                        .split = Op::kConfig.split,
                                                        .width = kGemmTileN,
                                                        .cluster = kGemmCluster}>;
using PlainConfig = Config<Gemm<GemmTuning{}>>;

/// An op's own maps, for the main loop.
template <typename Op>
struct Operands {
  const Op& op;

  __device__ void prefetch_maps() const {
    prefetch_tensor_map(op.w_rows(0, Config<Op>::rank()).map);
    prefetch_tensor_map(op.a);
    prefetch_tensor_map(op.out);
  }

  __device__ void load(family::Stage stage, const family::Tile& tile, int /*width*/, int k,
                       Mbarrier& full) const {
    const int half = Config<Op>::rank();
    const auto w = op.w_rows(tile.column, half);
    tma_load_multicast(stage.w + half * kGemmTileN / 2 * kGemmStepBytes, w.map, {k, w.first}, full,
                       0b11);
    tma_load(stage.a, op.a, {k, tile.row}, full);
  }
};

/// For every thread. Returns once the barriers are ready and the previous kernel has ended.
template <typename Op>
__device__ __forceinline__ Shared& set_up(const Op& op) {
  return family::set_up<Config<Op>>(Operands<Op>{op});
}

/// The rest of the kernel, for every thread.
template <typename Op>
__device__ __forceinline__ void run(const Op& op, Shared& shared) {
  auto tiling = family::Tiling::cut<Config<Op>>(1, op.rows, op.columns, kGemmTileN);
  tiling.schedule = op.schedule;
  tiling.pieces = op.pieces;
  family::multiply<Config<Op>>(tiling, Operands<Op>{op}, Epilogue<Op>{op}, shared);
}

template <typename Op>
__global__ void __launch_bounds__(kThreads, 1) kernel(const __grid_constant__ Op op) {
  run(op, set_up(op));
}

inline LaunchShape launch_shape(int clusters, bool overlap_previous) {
  return family::launch_shape<PlainConfig>(clusters, overlap_previous);
}

template <typename Kernel>
int resident_clusters(Kernel kernel) {
  return family::resident_clusters<PlainConfig>(kernel);
}

template <typename Op>
SplitSchedule plan(int64_t m, int64_t n, int64_t k, int clusters, bool may_split) {
  return family::Tiling::plan<Config<Op>>(1, m, n, k / Op::kStepK, clusters, may_split).schedule;
}

}  // namespace gemm

/// The room that launch_gemm can use for pieces.
template <typename Op>
size_t gemm_workspace(int64_t m, int64_t n, int64_t k) {
  if (!is_product_size(m, n, k)) return 0;
  return gemm::plan<Op>(m, n, k, gemm::resident_clusters(gemm::kernel<Op>), true).split_tiles() *
         kGemmCluster * sizeof(GemmPiece);
}

/// `workspace` has gemm_workspace bytes, or is null: then no tile is split. With
/// `overlap_previous`, the set-up runs beside the kernel that prepares the operands.
template <typename Op>
int launch_gemm(Op op, const hawkeye_call* call, void* workspace, bool overlap_previous = false) {
  op.schedule = gemm::plan<Op>(op.rows, op.columns, int64_t{op.steps} * Op::kStepK,
                               gemm::resident_clusters(gemm::kernel<Op>), workspace != nullptr);
  op.pieces = static_cast<GemmPiece*>(workspace);
  return launch(gemm::kernel<Op>, gemm::launch_shape(op.schedule.workers, overlap_previous), call,
                op);
}

}  // namespace hawkeye

#endif
