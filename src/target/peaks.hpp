#pragma once

#include <optional>
#include <string_view>

#include "target/architecture.hpp"

namespace hawkeye {

/// The datasheet rates of the device with this name. Nothing for an unlisted card. A MIG slice
/// has only a part of its card, so it takes only an entry that names a slice.
std::optional<Peaks> listed_peaks(const Architecture& architecture, std::string_view device_name);

}  // namespace hawkeye
