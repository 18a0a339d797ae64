// A released path, kept for the kernels that include it: what an op tells blocks/gemm_sm90.h. New
// kernels use product/product.h.
#ifndef HAWKEYE_BLOCKS_GEMM_OP_SM90_H
#define HAWKEYE_BLOCKS_GEMM_OP_SM90_H

#include <hawkeye/product/sm90/tiling.h>
#include <hawkeye/shapes.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye {

constexpr int kGemmTileM = 128, kGemmTileN = 256;
constexpr int kGemmCluster = 2;
constexpr int kGemmStepBytes = 128;  ///< Of K in one stage: one swizzled row.
constexpr int kGemmStoreColumns = 64;

struct GemmTuning {
  int element_bytes = 2;  ///< 2 for BF16 operands, 1 for e4m3.
  int band = 8;           ///< See banded_tile; a row of tiles is a cluster's 256 rows.
  bool split = true;      ///< See SplitSchedule.
};

using GemmPiece = families::product::sm90::Piece;

/// The plain product.
template <GemmTuning kTuning>
struct Gemm {
  static constexpr GemmTuning kConfig = kTuning;
  static constexpr bool kFp8 = kTuning.element_bytes == 1;
  static constexpr int kOutColumns = kGemmTileN;  ///< Per tile.
  static constexpr int kStepK = kGemmStepBytes / kTuning.element_bytes;

  CUtensorMap a, w, out;
  int rows, columns, steps;
  SplitSchedule schedule;  ///< Of clusters. Set at launch, like `pieces`.
  GemmPiece* pieces;

  static bool encode_operand(CUtensorMap& map, const void* data, int64_t height, int64_t k) {
    return encode_tensor_map<2>(map, {data, kTuning.element_bytes, {k, height}, {kStepK, 128}});
  }

  /// False if the sizes are not served.
  bool describe(const void* a_data, const void* w_data, void* out_data, int64_t m, int64_t n,
                int64_t k) {
    rows = static_cast<int>(m);
    columns = static_cast<int>(n);
    steps = static_cast<int>(k / kStepK);
    return is_product_size(m, n, k) && encode_operand(a, a_data, m, k) &&
           encode_operand(w, w_data, n, k) &&
           encode_tensor_map<2>(out, {out_data, 2, {n, m}, {kGemmStoreColumns, 16}});
  }

  struct Rows {
    const CUtensorMap& map;
    int first;
  };

  /// Hook: half of the W rows of the tile at output `column`.
  __device__ Rows w_rows(int column, int half) const { return {w, column + half * kGemmTileN / 2}; }

  /// Hook: an output pair from the product rounded to BF16. `pair[kGemmTileN / 8]` is the product
  /// half a tile to the right.
  __device__ uint32_t finish(const uint32_t* pair) const { return *pair; }

  /// Hook: if true, an output is instead the product times `float row_scale(int row)` and
  /// `float column_scale(int column)`. They are read only within bounds.
  static constexpr bool kScaled = false;
};

}  // namespace hawkeye

#endif
