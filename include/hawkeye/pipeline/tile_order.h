// The order in which a persistent kernel visits the tiles of a matrix.
#ifndef HAWKEYE_PIPELINE_TILE_ORDER_H
#define HAWKEYE_PIPELINE_TILE_ORDER_H

#include <hawkeye/gpu.h>

namespace hawkeye {

struct TilePosition {
  int row;
  int column;
};

/// Tiles go down the columns of a band of kBand rows, so those that run together form a block that
/// shares its operands in L2. Odd bands run right to left, starting on the columns still cached.
template <int kBand>
__device__ inline TilePosition banded_tile(uint32_t index, uint32_t rows, uint32_t columns) {
  const uint32_t band = index / (kBand * columns);
  const uint32_t within = index - band * kBand * columns;
  const uint32_t height = min(kBand, rows - band * kBand);
  const uint32_t column = within / height;
  return {static_cast<int>(band * kBand + within - column * height),
          static_cast<int>(band % 2 ? columns - 1 - column : column)};
}

}  // namespace hawkeye

#endif
