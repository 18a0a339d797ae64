#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hawkeye {

/// A line such as `constexpr int kStages = 4;  // tune: 3, 4, 5`.
struct Knob {
  std::string name;
  std::vector<std::string> values;  ///< The first is the one in the source.
  size_t offset = 0;                ///< Of that value in the source.
};

/// For each knob, an index into its values. All zeros is the source as it is.
using KnobChoice = std::vector<size_t>;

/// The knobs that offer more than one value, in the order of the source.
std::vector<Knob> find_knobs(std::string_view source);

std::string apply_knobs(std::string source, const std::vector<Knob>& knobs,
                        const KnobChoice& choice);

/// What differs from the source: "kStages=3, kTileN=128".
std::string describe_knobs(const std::vector<Knob>& knobs, const KnobChoice& choice);

}  // namespace hawkeye
