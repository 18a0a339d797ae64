#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// The binary carries include/, taxonomy/, unit_tests/, reference_kernels/, docs/hooks.md, and
// every file of src/ that is not a module's own C++: the oracle, the device libraries' sources,
// prompts, templates.

namespace hawkeye {

/// The text of one carried file, by its path in the repository.
std::string_view asset_text(std::string_view path);

/// A hash of the carried files whose path starts with `prefix`.
std::string assets_hash(std::string_view prefix);

/// A folder in the cache with all of them, laid out as in the repository. Written on first use.
const std::filesystem::path& assets_folder();

}  // namespace hawkeye
