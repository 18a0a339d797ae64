#include "evaluate/op.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace hawkeye {

HAWKEYE_DEFINE_JSON(OpRequest, path, name, sets, ranges, baseline, max_autotune, against, train,
                    allow_tf32, allow_libraries, norm_tolerance, element_tolerance, timeout_seconds,
                    compile_only, emulate, backward)
HAWKEYE_DEFINE_JSON(TensorInfo, name, dtype, shape, role, updated, has_gradient)
HAWKEYE_DEFINE_JSON(Scalar, name, value)
HAWKEYE_DEFINE_JSON(Signature, set, inputs, outputs, scalars, constructor, fixed, flops, bytes)
HAWKEYE_DEFINE_JSON(SourceFile, path, hash, excerpt)
HAWKEYE_DEFINE_JSON(OpInfo, shapes, constants, operators, graph, untraced, scan_graph,
                    emulated_shapes, ragged_shapes, sources, warnings)

bool OpInfo::has_gradients() const {
  return !shapes.empty() && std::ranges::any_of(shapes.front().inputs, &TensorInfo::has_gradient);
}

std::string format_type(const TensorInfo& tensor) {
  return fmt::format("{}[{}]", tensor.dtype, fmt::join(tensor.shape, ","));
}

}  // namespace hawkeye
