#pragma once

#include <optional>
#include <vector>

#include "generate/cover.hpp"

// One launch of each family. Each first asks the cover for what it reads.

namespace hawkeye::generate {

/// The rows that a reduction runs along.
struct RowSpace {
  Size rows, width;
  bool operator==(const RowSpace&) const = default;
};

/// That of the last reduction that can share a launch with this value, if there is one.
std::optional<RowSpace> reduction_space(const Cover& cover, NodeId id);

/// The rows that a `column_sum` adds up.
RowSpace column_space(const Flow& flow, NodeId id);

/// Whether one launch can write all these. Each has an element for each of the space's rows, or for
/// each of its elements, or sums its columns. With no space, all work on equally many elements.
bool share_a_launch(const Cover& cover, const std::vector<Result>& results,
                    const std::optional<RowSpace>& space);

Launch launch_rows(Cover& cover, const std::vector<Result>& results,
                   const std::optional<RowSpace>& space);

Launch launch_product(Cover& cover, const Fused& fused, const std::vector<Result>& results);

/// Of its forward pass, or of its gradients.
Launch launch_attention(Cover& cover, const Fused& fused, const std::vector<Result>& results);

Launch launch_scan(Cover& cover, const Fused& fused, const std::vector<Result>& results);

}  // namespace hawkeye::generate
