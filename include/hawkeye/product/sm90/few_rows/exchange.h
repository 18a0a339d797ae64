// The end of a tile in the loop for few rows (mainloop.h). Each block of the cluster owns some
// consecutive patches. It gets every block's sums for them, adds those up, and runs the hooks.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_EXCHANGE_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_EXCHANGE_H

#include <hawkeye/pipeline/inbox.h>
#include <hawkeye/product/sm90/few_rows/plan.h>
#include <hawkeye/product/sm90/finish.h>

namespace hawkeye::families::product::sm90::few_rows {

/// Every consumer thread calls each method.
template <typename Shape>
class Exchange {
 public:
  /// `received` is [sender, weight, owned patch].
  __device__ Exchange(const Plan& plan, const Share& share, int column, Patch* received)
      : received_(received),
        first_row_(int64_t{share.batch} * plan.rows + share.row),
        rows_(min(plan.rows - share.row, plan.tile_rows)),
        column_(column),
        splits_(plan.splits()),
        split_(share.split),
        owned_bits_(max(kPatchBits - plan.split_bits, Shape::kLeastOwned / 2)),
        owned_(min(max(ceil_div(rows_, kPatchRows) * Shape::kPatchesAcross - first_owned(), 0),
                   most_owned())) {}

  /// Brings what the hook will load into L2.
  template <typename Op>
  __device__ __forceinline__ void prefetch(const Op& op, int columns) const {
#pragma unroll 1
    for (int index = threadIdx.x; index < run_count(kPatchColumns); index += kThreads) {
      const Run run = locate<kPatchColumns>(index, columns);
      sm90::finish(op, PrefetchAt{first_row_ + run.row, run.column}, {});
    }
  }

  /// Returns once this block has all of its patches.
  __device__ __forceinline__ void send(const float (&sums)[Shape::kRows / 2], Inbox& inbox) const {
    const int warp = warp_index(), weight = warp / Shape::kPatchesAcross;
#pragma unroll
    for (int j = 0; j < Shape::kRows / kPatchRows; ++j) {
      if (j * kPatchRows >= rows_) break;
      const int patch = j * Shape::kPatchesAcross + paired(warp % Shape::kPatchesAcross);
      const int owner = static_cast<uint32_t>(patch) / kOdd >> owned_bits_;
      inbox.send(from(split_, weight, patch - owner * most_owned()).lanes[lane_index()],
                 {sums[4 * j], sums[4 * j + 1], sums[4 * j + 2], sums[4 * j + 3]}, owner, split_);
    }
    inbox.receive((splits_ - 1) * Shape::kWeights * owned_ * 32);
  }

  template <typename Op>
  __device__ __forceinline__ void finish(const Op& op, const auto& output) const {
    if (output.columns() % kRunColumns == 0) {
      finish_runs<kRunColumns, kBatch<Op>>(op, output);
    } else {
      finish_runs<1, 1>(op, output);
    }
  }

 private:
  using Rounded = typename Rounding<typename Shape::Operand>::Type;
  static constexpr int kThreads = Shape::kConsumerThreads;
  /// Runs that a thread finishes before it stores any, so that their loads are in flight together.
  template <typename Op>
  static constexpr int kBatch = Shape::kRows < 64 || kSums<Op> == 2 ? 1 : 2;

  /// Consecutive columns of one row of a patch.
  struct Run {
    int patch;  ///< Among the owned ones.
    int row;    ///< In the tile.
    int column;
    bool exists;  ///< If not, the others are those of one that does.
  };

  static constexpr int bits_of_count(int count) {
    return count == 1 ? 0 : 1 + bits_of_count(count / 2);
  }
  static constexpr int kOdd = Shape::kPatches % 3 == 0 ? 3 : 1;
  static constexpr int kPatchBits = bits_of_count(Shape::kPatches / kOdd);
  static_assert(kOdd << kPatchBits == Shape::kPatches);

  /// From a patch's place in its row to its number, and back. Partners get consecutive numbers, and
  /// so the same owner.
  __device__ static int paired(int across) {
    constexpr int kApart = Shape::kPartner / kPatchColumns;
    if constexpr (kApart < 2) {
      return across;
    } else {
      return (across ^ across / kApart) & 1 ? across ^ (kApart | 1) : across;
    }
  }

  __device__ int most_owned() const { return kOdd << owned_bits_; }
  __device__ int first_owned() const { return split_ * most_owned(); }

  __device__ Patch& from(int sender, int weight, int patch) const {
    return received_[(sender * Shape::kWeights + weight) * most_owned() + patch];
  }

  __device__ int run_count(int length) const {
    return owned_ * (kPatchRows * kPatchColumns / length);
  }

  template <int kColumns>
  __device__ __forceinline__ Run locate(int index, int columns) const {
    constexpr uint32_t kAcross = kPatchColumns / kColumns, kRuns = kPatchRows * kAcross;
    const uint32_t run = min(index, run_count(kColumns) - 1), patch = first_owned() + run / kRuns;
    const int row = patch / Shape::kPatchesAcross * kPatchRows + run % kRuns / kAcross;
    const int column =
        column_ + paired(patch % Shape::kPatchesAcross) * kPatchColumns + run % kAcross * kColumns;
    return {static_cast<int>(run / kRuns), min(row, rows_ - 1), column < columns ? column : column_,
            index < run_count(kColumns) && row < rows_ && column < columns};
  }

  /// Adds one sender's sums.
  template <int kColumns, int kCount>
  __device__ __forceinline__ void add(float (&sums)[kColumns][kCount], int sender,
                                      const Run& run) const {
    // Lane 4c + r / 2 has columns c and c + 8 of rows r and r + 1.
    const int lane = 4 * (run.column & 7) + (run.row >> 1 & 3);
    const int first = 4 * lane + (run.column >> 2 & 2) + (run.row & 1);
#pragma unroll
    for (int sum = 0; sum < kCount; ++sum) {
      const Patch& patch = from(sender, sum % Shape::kWeights, run.patch ^ sum / Shape::kWeights);
      const auto* words = reinterpret_cast<const float*>(patch.lanes);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) sums[i][sum] += words[first + 16 * i];
    }
  }

  template <int kColumns, int kRuns, typename Op>
  __device__ __forceinline__ void finish_runs(const Op& op, const auto& output) const {
#pragma unroll 1
    for (int index = threadIdx.x; index < run_count(kColumns); index += kRuns * kThreads) {
      Run runs[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        runs[i] = locate<kColumns>(index + i * kThreads, output.columns());
      }
      int64_t places[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i)
        places[i] = output.place_of(op, {first_row_ + runs[i].row, runs[i].column});
      float sums[kRuns][kColumns][kSums<Op>] = {};
#pragma unroll(kRuns == 1 ? 4 : 1)
      for (int sender = 0; sender < splits_; ++sender) {
#pragma unroll
        for (int i = 0; i < kRuns; ++i) add(sums[i], sender, runs[i]);
      }
      Finished<Op::Results::kCount, kColumns> finished[kRuns];
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
#pragma unroll
        for (auto& element : sums[i]) {
#pragma unroll
          for (float& sum : element) sum = widen(narrow<Rounded>(sum));
        }
        finished[i] = finish_sums(op, first_row_ + runs[i].row, runs[i].column, sums[i]);
      }
#pragma unroll
      for (int i = 0; i < kRuns; ++i) {
        if (runs[i].exists) output.write(places[i], finished[i]);
      }
    }
  }

  Patch* received_;
  int64_t first_row_;  ///< Through the batches.
  int rows_, column_;
  int splits_, split_;
  int owned_bits_;
  int owned_;  ///< Of this block's patches, those that have a row.
};

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
