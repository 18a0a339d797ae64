#pragma once

#include <string>
#include <vector>

#include "taxonomy/taxonomy.hpp"

// The taxonomy as text, for the model and for the terminal.

namespace hawkeye {

/// Whether a header holds a piece of a kernel, and not wrappers of instructions.
bool is_family_header(std::string_view header);

/// One line for each strategy of the column: the idea, this chip's mechanism, and the cell's state.
std::string index_text(const Taxonomy& taxonomy, const Architecture& architecture);

/// A cell's state, counter, guide and kernels, and the building blocks that they include.
/// Throws bad_input, with the names that there are, if the column has no such cell.
std::string cell_text(const Taxonomy& taxonomy, const Architecture& architecture,
                      const std::string& strategy);

/// The device headers that work on the architecture: those of its own and its vendor's folder, and
/// any other that its cells include. Each is named as in "hawkeye/sm90/tma.h".
std::vector<std::string> device_headers(const Taxonomy& taxonomy, const Architecture& architecture);

/// A scored verdict's rows, bottleneck and next cells. Empty if no row says anything.
std::string scorecard_text(const Verdict& verdict);

}  // namespace hawkeye
