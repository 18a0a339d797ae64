#include "library/signature.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "support/text.hpp"

namespace hawkeye {
namespace {

using SizesByName = std::map<std::string, int64_t>;

bool axis_fits(const std::string& axis, int64_t size, SizesByName& named) {
  if (axis.empty()) return false;
  if (axis == "_") return true;
  if (std::isdigit(static_cast<unsigned char>(axis[0]))) return axis == std::to_string(size);
  return named.emplace(axis, size).first->second == size;
}

bool shape_fits(std::string_view pattern, std::span<const int64_t> shape, SizesByName& named) {
  auto axes = split(pattern, ',');
  if (!axes.empty() && axes.front() == "...") {
    axes.erase(axes.begin());
    shape = shape.last(std::min(shape.size(), axes.size()));
  }
  return std::ranges::equal(axes, shape, [&](const std::string& axis, int64_t size) {
    return axis_fits(axis, size, named);
  });
}

bool tensors_fit(std::string_view list, const std::vector<TensorInfo>& tensors,
                 SizesByName& named) {
  for (const auto& tensor : tensors) {
    const std::string opening = tensor.dtype + '[';
    const size_t close = list.find(']');
    if (!list.starts_with(opening) || close == std::string_view::npos) return false;
    const auto axes = list.substr(opening.size(), close - opening.size());
    if (!shape_fits(axes, tensor.shape, named)) return false;
    list.remove_prefix(close + 1);
    if (list.starts_with(',')) list.remove_prefix(1);
  }
  return list.empty();
}

std::string loose_list(const std::vector<TensorInfo>& tensors) {
  std::vector<std::string> patterns;
  patterns.reserve(tensors.size());
  for (const auto& tensor : tensors) {
    const std::vector<std::string> axes(tensor.shape.size(), "_");
    patterns.push_back(tensor.dtype + '[' + join(axes, ",") + ']');
  }
  return join(patterns, ", ");
}

}  // namespace

std::vector<std::string> declared_patterns(std::string_view source) {
  constexpr std::string_view kMarker = "// signature:";
  std::vector<std::string> patterns;
  for (const auto& line : lines_of(source)) {
    if (line.starts_with(kMarker)) patterns.push_back(trim(line.substr(kMarker.size())));
  }
  return patterns;
}

bool fits(std::string_view pattern, const OpInfo& op) {
  const std::string compact = replace_all(pattern, " ", "");
  const size_t arrow = compact.find("->");
  if (arrow == std::string::npos) return false;
  return std::ranges::all_of(op.shapes, [&](const Signature& signature) {
    SizesByName named;
    return tensors_fit(compact.substr(0, arrow), signature.inputs, named) &&
           tensors_fit(compact.substr(arrow + 2), signature.outputs, named);
  });
}

std::string loose_pattern(const Signature& signature) {
  return loose_list(signature.inputs) + " -> " + loose_list(signature.outputs);
}

}  // namespace hawkeye
