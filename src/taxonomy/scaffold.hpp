#pragma once

#include <string>

#include "taxonomy/taxonomy.hpp"

namespace hawkeye {

/// Writes taxonomy/NAME.json and unit_tests/NAME/ under `folder`, as copies of the architecture
/// `like` to port from. If that is empty it is chosen by the name. Returns the one copied.
/// Throws bad_input, having written nothing, if the name is unfit or taken.
const Architecture& scaffold_architecture(const Taxonomy& taxonomy, const std::string& name,
                                          const std::string& like, const fs::path& folder);

}  // namespace hawkeye
