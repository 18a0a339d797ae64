// One product on the tiled main loop (product/sm90/mainloop.h), from the host.
#ifndef HAWKEYE_PRODUCT_SM90_TILED_H
#define HAWKEYE_PRODUCT_SM90_TILED_H

#include <hawkeye/product/sm90/mainloop.h>
#include <hawkeye/product/sm90/operands.h>
#include <hawkeye/product/sm90/reduce.h>
#include <hawkeye/product/sm90/store.h>
#include <hawkeye/product/sm90/store_and_reduce.h>

namespace hawkeye::families::product::sm90 {

/// Whether the main loop's 32-bit indices are enough.
inline bool serves(const Problem& problem) {
  constexpr int64_t kLimit = int64_t{1} << 30;
  for (const int64_t size : {problem.batch, problem.rows, problem.columns, problem.depth}) {
    if (size < 1 || size >= kLimit) return false;
  }
  if (problem.columns >= kLimit / kWarpRows) return false;
  const int64_t row_tiles = problem.batch * ceil_div(problem.rows, kTileRows);
  return row_tiles < kLimit / ceil_div(problem.columns, kPanelColumns);
}

/// One product, as a kernel's parameter. A kernel of your own may take several, and choose one.
template <typename Op, Tuning kTuning>
struct Product {
  using Config = sm90::Config<typename Op::Operand, Op::kWeights, kTuning, Op::kALayout,
                              Op::kWLayout, Op::kPartner>;

  Op op;
  Tiling tiling;
  Output<Op, kTuning.reread> output;
  Operands<Config> operands;

  static Tiling plan(const Problem& problem, int clusters, bool may_split) {
    return Tiling::plan<Config>(problem.batch, problem.rows, problem.columns,
                                ceil_div(problem.depth, Config::kStepDepth), clusters, may_split);
  }

  /// With no workspace, no tile is split. False if the problem is not served.
  bool describe(const Problem& problem, int clusters, void* workspace) {
    if (!serves(problem)) return false;
    tiling = plan(problem, clusters, workspace != nullptr);
    tiling.pieces = static_cast<Piece*>(workspace);
    void* const rest = static_cast<char*>(workspace) + tiling.piece_bytes<Config>();
    return operands.describe(problem, tiling.width) && output.describe(problem, tiling, rest);
  }

  template <typename Kernel>
  static int resident_clusters(Kernel kernel) {
    return sm90::resident_clusters<Config>(kernel);
  }

  LaunchShape launch_shape() const {
    return sm90::launch_shape<Config>(tiling.schedule.workers, kTuning.overlap);
  }

  __device__ auto& set_up() const { return sm90::set_up<Config>(operands); }
  __device__ auto& set_up_early() const { return sm90::set_up_early<Config>(operands); }

  __device__ __forceinline__ void multiply(Shared<Config::kCluster>& shared) const {
    sm90::multiply<Config>(tiling, operands, *this, shared);
  }

  // The rest is the main loop's Epilogue.

  /// By each epilogue thread, while the tile is still being summed.
  __device__ void prefetch(const Tile& tile, int thread) const {
    prefetch_loads(op, tiling, tile, thread);
  }

  /// After that, if it is the last.
  __device__ __forceinline__ void warm(const Tile& tile, int thread) const {
    warm_loads(op, tiling, tile, thread);
  }

  /// By one warp.
  __device__ __forceinline__ void finish(const Tile& tile, const Staged& staged) const {
    output.add(StagedRows<Op>(op, tiling, tile, staged), tile);
  }

  /// Waits until the staging may be overwritten.
  __device__ void settle() const {}
};

template <typename Product>
__global__ void __launch_bounds__(kThreads, 1) kernel(const __grid_constant__ Product product) {
  if constexpr (requires { product.set_up_early(); }) {
    product.multiply(product.set_up_early());
  } else {
    product.multiply(product.set_up());
  }
}

template <typename Op, Tuning kTuning>
size_t tiled_workspace(const Problem& problem) {
  using Product = sm90::Product<Op, kTuning>;
  const Tiling tiling = Product::plan(problem, Product::resident_clusters(kernel<Product>), true);
  return tiling.piece_bytes<typename Product::Config>() +
         Output<Op, kTuning.reread>::workspace(problem, tiling);
}

template <Tuning kTuning, typename Op>
int run_tiled(const Op& op, const Problem& problem, const hawkeye_call* call, void* workspace) {
  using Product = sm90::Product<Op, kTuning>;
  Product product{op};
  if (!product.describe(problem, Product::resident_clusters(kernel<Product>), workspace)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const int error = launch(kernel<Product>, product.launch_shape(), call, product);
  return error ? error : product.output.complete(call);
}

}  // namespace hawkeye::families::product::sm90

#endif
