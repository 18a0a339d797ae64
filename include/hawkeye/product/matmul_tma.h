// Loading a Matmul's stages with TMA, on Hopper and Blackwell.
#ifndef HAWKEYE_PRODUCT_MATMUL_TMA_H
#define HAWKEYE_PRODUCT_MATMUL_TMA_H

#include <hawkeye/product/matmul.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye {

/// Both operands as matrices of bytes, in swizzled boxes one step wide.
struct MatmulMaps {
  CUtensorMap a, w;

  [[nodiscard]] bool encode(const Matmul& p, int a_rows, int w_rows) {
    return encode_tensor_map<2>(a, {p.a, 1, {p.row_bytes, p.m}, {kStepBytes, a_rows}}) &&
           encode_tensor_map<2>(w, {p.w, 1, {p.row_bytes, p.n}, {kStepBytes, w_rows}});
  }
};

/// By one thread: starts the copy of one step, which completes a phase of `full`.
template <int kRows, int kColumns>
__device__ void load_stage(MatmulStage<kRows, kColumns>& stage, Mbarrier& full,
                           const MatmulMaps& maps, int row, int column, int step) {
  full.arrive_expect_tx(sizeof(stage));
  tma_load(shared_address(stage.a), maps.a, {step * kStepBytes, row}, full);
  tma_load(shared_address(stage.w), maps.w, {step * kStepBytes, column}, full);
}

}  // namespace hawkeye

#endif
