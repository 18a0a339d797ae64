// How the Hopper product (product/sm90/mainloop.h) loads a stage. TMA fills what is past an edge
// with zeros, so ragged sizes need nothing more.
#ifndef HAWKEYE_PRODUCT_SM90_OPERANDS_H
#define HAWKEYE_PRODUCT_SM90_OPERANDS_H

#include <hawkeye/product/sm90/shared.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye::families::product::sm90 {

/// A box spans one step of depth, and some lines: rows of A, or columns of W. False if TMA cannot
/// read the matrix.
template <typename Operand>
bool encode(CUtensorMap& map, const Problem& problem, const Matrix& matrix, int64_t lines,
            int box_lines, bool depth_first) {
  constexpr int kStepDepth = kStepBytes / sizeof(Operand);
  const int64_t inner = depth_first ? lines : problem.depth;
  const int64_t outer = depth_first ? problem.depth : lines;
  const TensorLayout<3> layout{
      .data = matrix.data,
      .element_bytes = sizeof(Operand),
      .sizes = {inner, outer, matrix.batch_stride ? problem.batch : 1},
      .box = {depth_first ? box_lines : kStepDepth, depth_first ? kStepDepth : box_lines, 1},
      .strides = {1, matrix.stride, matrix.batch_stride ? matrix.batch_stride : matrix.stride}};
  return matrix.data && matrix.stride > 0 && matrix.batch_stride >= 0 &&
         encode_tensor_map(map, layout);
}

template <typename Config>
class Operands {
 public:
  /// False if TMA cannot read them.
  bool describe(const Problem& problem, int width) {
    bool valid =
        encode<Operand>(a_, problem, problem.a, problem.rows, kALines, Config::kADepthFirst);
    a_batches_ = problem.a.batch_stride != 0;
    const bool is_ragged =
        !Config::kADepthFirst && problem.rows % (Config::kCluster * kTileRows) != 0;
    ragged_end_ = is_ragged ? problem.rows : INT32_MAX;
    if (is_ragged)
      valid =
          valid && encode<Operand>(a_strips_, problem, problem.a, problem.rows, kStripRows, false);
    for (int i = 0; i < Config::kWeights; ++i) {
      valid = valid && encode<Operand>(w_[i], problem, problem.w[i], problem.columns,
                                       w_lines(width), Config::kWDepthFirst);
      w_batches_[i] = problem.w[i].batch_stride != 0;
    }
    return valid;
  }

  __device__ void prefetch_maps() const {
    prefetch_tensor_map(a_);
    for (const CUtensorMap& map : w_) prefetch_tensor_map(map);
  }

  /// Starts this block's copies for the step at depth `k`. A stage has one weight after the other.
  /// Without kShares, it loads all of W itself.
  template <bool kShares = (Config::kCluster > 1)>
  __device__ void load(Stage stage, const Tile& tile, int width, int k, Mbarrier& full) const {
    const int lines = w_lines(width), span = width / Config::kWeights;
#pragma unroll 1
    for (int line = kShares ? Config::rank() * lines : 0; line < width;
         line += (kShares ? Config::kCluster : 1) * lines) {
      const int weight = Config::kWeights == 2 && line >= span;
      const int column = tile.column + line - weight * span;
      const int at[] = {Config::kWDepthFirst ? column : k, Config::kWDepthFirst ? k : column,
                        tile.batch * w_batches_[weight]};
      const uint32_t box = stage.w + line * kStepBytes;
      if constexpr (!kShares) {
        tma_load(box, w_[weight], at, full);
      } else {
        tma_load_multicast(box, w_[weight], at, full, (1 << Config::kCluster) - 1);
      }
    }
    if (!Config::kADepthFirst && tile.row + kTileRows - kStripRows >= ragged_end_)
      return load_strips(stage, tile, k, full);
#pragma unroll
    for (int line = 0; line < kTileRows; line += kALines) {
      const int row = tile.row + line;
      const int at[] = {Config::kADepthFirst ? row : k, Config::kADepthFirst ? k : row,
                        tile.batch * a_batches_};
      tma_load(stage.a + line * kStepBytes, a_, at, full);
    }
  }

 private:
  using Operand = typename Config::Operand;
  static constexpr int kALines = Config::kADepthFirst ? kPanelColumns : kTileRows, kStripRows = 32;

  /// TMA is three times slower at rows that do not exist. So the first stand in for them.
  __device__ void load_strips(Stage stage, const Tile& tile, int k, Mbarrier& full) const {
#pragma unroll
    for (int line = 0; line < kTileRows; line += kStripRows) {
      const int row = tile.row + line < ragged_end_ ? tile.row + line : line;
      tma_load(stage.a + line * kStepBytes, a_strips_, {k, row, tile.batch * a_batches_}, full);
    }
  }

  __host__ __device__ static int w_lines(int width) {
    constexpr int kShares =
        Config::kCluster > Config::kWeights ? Config::kCluster : Config::kWeights;
    return Config::kWDepthFirst ? kPanelColumns : width / kShares;
  }

  CUtensorMap a_, a_strips_, w_[Config::kWeights];
  int ragged_end_;                               ///< A's rows, unless they fill all tiles.
  int a_batches_, w_batches_[Config::kWeights];  ///< 1 if each batch has its own, else 0.
};

}  // namespace hawkeye::families::product::sm90

#endif
