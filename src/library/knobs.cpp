#include "library/knobs.hpp"

#include <algorithm>
#include <cctype>
#include <optional>

#include "support/text.hpp"

namespace hawkeye {
namespace {

bool is_knob_value(std::string_view text) {
  if (text == "true" || text == "false") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) { return isdigit(c); });
}

std::optional<Knob> parse_knob(std::string_view line, size_t line_offset) {
  constexpr std::string_view kMarker = "// tune:";
  const size_t marker = line.find(kMarker);
  if (marker == std::string_view::npos) return std::nullopt;
  const std::string_view code = line.substr(0, line.find("//"));
  const size_t equals = code.find('=');
  const size_t semicolon = code.find(';', equals);
  if (!contains(code, "constexpr") || semicolon == std::string_view::npos) return std::nullopt;

  const std::string declaration = trim(code.substr(0, equals));
  const std::string value = trim(code.substr(equals + 1, semicolon - equals - 1));
  if (!is_knob_value(value)) return std::nullopt;
  Knob knob{.name = declaration.substr(declaration.find_last_of(" \t") + 1),
            .values = {value},
            .offset = line_offset + code.find(value, equals)};
  for (const auto& piece : split(line.substr(marker + kMarker.size()), ',')) {
    const std::string words = trim(piece);
    const std::string option = words.substr(0, words.find(' '));  // A remark may follow the last.
    if (is_knob_value(option) && std::ranges::count(knob.values, option) == 0) {
      knob.values.push_back(option);
    }
  }
  return knob.values.size() > 1 ? std::optional(knob) : std::nullopt;
}

}  // namespace

std::vector<Knob> find_knobs(std::string_view source) {
  std::vector<Knob> knobs;
  size_t offset = 0;
  for (const auto& line : split(source, '\n')) {
    if (auto knob = parse_knob(line, offset)) knobs.push_back(std::move(*knob));
    offset += line.size() + 1;
  }
  return knobs;
}

std::string apply_knobs(std::string source, const std::vector<Knob>& knobs,
                        const KnobChoice& choice) {
  // Backwards, so that a value of another length does not move the offsets still to come.
  for (size_t i = knobs.size(); i-- > 0;) {
    source.replace(knobs[i].offset, knobs[i].values[0].size(), knobs[i].values[choice[i]]);
  }
  return source;
}

std::string describe_knobs(const std::vector<Knob>& knobs, const KnobChoice& choice) {
  std::vector<std::string> changes;
  for (size_t i = 0; i < knobs.size(); ++i) {
    if (choice[i] != 0) changes.push_back(knobs[i].name + '=' + knobs[i].values[choice[i]]);
  }
  return join(changes, ", ");
}

}  // namespace hawkeye
