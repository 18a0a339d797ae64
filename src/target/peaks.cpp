#include "target/peaks.hpp"

#include <cctype>

namespace hawkeye {
namespace {

/// B200 is not GB200, nor is A10 A100. Letters may follow, as in MI355X.
bool names_card(std::string_view name, std::string_view card) {
  for (size_t at = name.find(card); at != std::string_view::npos; at = name.find(card, at + 1)) {
    const size_t end = at + card.size();
    const unsigned char before = at == 0 ? ' ' : name[at - 1];
    const unsigned char after = end == name.size() ? ' ' : name[end];
    if (std::isalnum(before) == 0 && std::isdigit(after) == 0) return true;
  }
  return false;
}

}  // namespace

std::optional<Peaks> listed_peaks(const Architecture& architecture, std::string_view device_name) {
  const bool is_slice = names_card(device_name, "MIG");
  for (const auto& peaks : architecture.peaks) {
    if (names_card(device_name, peaks.card) && is_slice == names_card(peaks.card, "MIG")) {
      return peaks;
    }
  }
  return std::nullopt;
}

}  // namespace hawkeye
