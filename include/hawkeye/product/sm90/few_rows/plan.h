// How the loop for few rows (mainloop.h) cuts a problem into blocks, and what a block holds.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_PLAN_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_PLAN_H

#include <hawkeye/pipeline/inbox.h>
#include <hawkeye/product/sm90/shared.h>

namespace hawkeye::families::product::sm90::few_rows {

constexpr int kMostSplits = 8;

/// The sums that one warp has in four registers: what is sent, and owned, as a whole.
constexpr int kPatchRows = 8, kPatchColumns = 16;

struct Patch {
  float4 lanes[32];
  float4 padding[4];  ///< So that a warp reads two patches from different banks.
};

/// In place of the hooks that compute A (prologue.h), where it is loaded.
struct NoPrologue {};

/// Of a computed A, in runs of 16 bytes. It is not swizzled: the rows' runs at one depth lie side
/// by side. wgmma reads on through eight, and so gives garbage in rows that do not exist. An odd
/// pitch spreads a row over the banks.
constexpr int run_pitch(int64_t most_rows) { return static_cast<int>(most_rows % 16 | 1); }

constexpr int computed_bytes(int64_t most_rows, int steps) {
  return (steps * run_pitch(most_rows) + 1) * kStepBytes;
}

/// A block's tile: kRowCount rows of A, and a panel of 64 lines of W for each warpgroup. The panels
/// hold consecutive columns of one weight, or the same columns of two.
/// `Ops` is a Together. W has elements like A's, or else is packed in a Format of fp4_weights.h.
template <typename Ops, int kRowCount, int kPanelCount, typename WeightFormat = void,
          typename RowHooks = NoPrologue>
struct Shape {
  using Op = decltype(Ops::first);
  using Format = WeightFormat;
  using Prologue = RowHooks;
  using Operand = typename Op::Operand;
  static constexpr int kRows = kRowCount, kPanels = kPanelCount, kWeights = Op::kWeights;
  static constexpr int kColumns = kPanelColumns * kPanels / kWeights;
  static constexpr int kPartner = Ops::kPartner;
  static constexpr bool kPacked = !kSame<Format, void>;
  static constexpr bool kComputesA = !kSame<Prologue, NoPrologue>;
  /// A step is one swizzled row of W. Of a packed one, that takes several of A, and scales.
  static constexpr int kAPanels = kPacked ? 4 : kComputesA ? 0 : 1, kScaleBytes = kPacked ? 16 : 0;
  static constexpr int kStepDepth = (kPacked ? kAPanels : 1) * kStepBytes / sizeof(Operand);
  static constexpr int kRunPitch = run_pitch(Op::kMostRows);
  static constexpr bool kWDepthFirst = Op::kWLayout == Layout::kDepthFirst;
  static constexpr int kConsumerThreads = kPanels * kWarpgroupThreads;
  static constexpr int kThreads = kConsumerThreads + 32;

  /// A stage holds W, then A, then each line's scales.
  static constexpr int kAOffset = kPanels * kPanelBytes, kAPanelBytes = kRows * kStepBytes;
  static constexpr int kScalesOffset = kAOffset + kAPanels * kAPanelBytes;
  static constexpr int kStageBytes = kScalesOffset + kPanels * kPanelColumns * kScaleBytes;

  /// Patches count along the rows.
  static constexpr int kPatchesAcross = kColumns / kPatchColumns;
  static constexpr int kPatches = kRows / kPatchRows * kPatchesAcross;
  static constexpr int kLeastOwned = kPartner ? 2 : 1;
  static constexpr int kInboxBytes =
      (kPatches > kLeastOwned * kMostSplits ? kPatches : kLeastOwned * kMostSplits) * kWeights *
      sizeof(Patch);
  /// A large inbox takes the stages' place, and so has to wait for the whole cluster.
  static constexpr bool kInboxReusesStages = kInboxBytes > 10 * 1024;

  static_assert(kPanels % kWeights == 0 && kColumns >= 2 * kPartner);
};

/// The stages follow it, and then a computed A.
template <typename Shape>
struct alignas(1024) Shared {
  StageRing<kMostStages, Shape::kConsumerThreads / 32> ring;
  Inbox inbox;
  Patch small_inbox[Shape::kInboxReusesStages ? 1 : Shape::kInboxBytes / sizeof(Patch)];

  __device__ uint8_t* stages() { return reinterpret_cast<uint8_t*>(this + 1); }

  __device__ Patch* patches() {
    return Shape::kInboxReusesStages ? reinterpret_cast<Patch*>(stages()) : small_inbox;
  }

  __device__ uint4* computed_a(int stage_count) {
    return reinterpret_cast<uint4*>(stages() + stage_count * Shape::kStageBytes);
  }

  /// For blocks of up to so many steps.
  static size_t bytes(int stages, int steps) {
    return sizeof(Shared) + (Shape::kComputesA ? computed_bytes(Shape::Op::kMostRows, steps) : 0) +
           max(stages * Shape::kStageBytes, Shape::kInboxReusesStages ? Shape::kInboxBytes : 0);
  }
};

/// A block's part of the work.
struct Share {
  int batch, row;
  int across;  ///< How many tiles are to its left.
  int split;   ///< Its rank in the cluster.
  int first_step, steps;
};

struct Plan {
  int batch, rows, steps;
  int row_tiles, column_tiles;
  int split_bits;  ///< A cluster of 1 << split_bits blocks shares a tile, each for some steps.
  int stages;
  /// Steps whose weights the first blocks ask L2 for while the launch before ends.
  int early_steps, early_blocks;
  /// That a tile loads, which may be fewer than it multiplies. TMA is three times slower at rows
  /// that do not exist.
  int tile_rows;

  __host__ __device__ int splits() const { return 1 << split_bits; }
  int most_steps() const { return ceil_div(steps, splits()); }
  int64_t tiles() const { return int64_t{batch} * row_tiles * column_tiles; }
  int64_t blocks() const { return tiles() << split_bits; }

  __device__ Share share() const {
    const uint32_t split = blockIdx.x & (splits() - 1), tile = blockIdx.x >> split_bits;
    const uint32_t strip = tile / row_tiles, index = strip / column_tiles;
    const int first = steps * split >> split_bits, end = steps * (split + 1) >> split_bits;
    return {static_cast<int>(index),
            static_cast<int>(tile - strip * row_tiles) * tile_rows,
            static_cast<int>(strip - index * column_tiles),
            static_cast<int>(split),
            first,
            end - first};
  }
};

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
