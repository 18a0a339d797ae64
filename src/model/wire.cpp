#include "model/wire.hpp"

#include <algorithm>

namespace hawkeye::wire {
namespace {

constexpr int kDepthLimit = 64;
constexpr size_t kEscapeBytes = 6;
constexpr double kCountLimit = 0x1p40;

bool too_deep(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    if (*at == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (*at == '\\' && at + 1 < end) ++at;
    } else if (*at == '[' || *at == '{') {
      if (++depth > kDepthLimit) return true;
    } else if (*at == ']' || *at == '}') {
      --depth;
    }
  }
  return false;
}

/// Whether the text starts with an escape \uDXYZ, with one of `digits` for X.
bool starts_with_surrogate(std::string_view text, std::string_view digits) {
  return text.size() >= kEscapeBytes && (text.starts_with("\\ud") || text.starts_with("\\uD")) &&
         digits.find(text[3]) != std::string_view::npos;
}

/// A tokenizer can end a piece in the middle of a character, and the parser would refuse it all.
std::string with_valid_characters(std::string_view raw) {
  constexpr std::string_view kHigh = "89abAB";
  constexpr std::string_view kLow = "cdefCDEF";
  std::string text = Value::parse(dump(raw)).get<std::string>();
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const std::string_view rest = std::string_view(text).substr(at);
    const bool high = starts_with_surrogate(rest, kHigh);
    if (high && starts_with_surrogate(rest.substr(kEscapeBytes), kLow)) {
      at += kEscapeBytes;
    } else if (high || starts_with_surrogate(rest, kLow)) {
      text.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return text;
}

}  // namespace

std::optional<Value> parse(std::string_view text) {
  if (too_deep(text)) return std::nullopt;
  Value value = Value::parse(text, nullptr, false);
  if (value.is_discarded()) value = Value::parse(with_valid_characters(text), nullptr, false);
  if (value.is_discarded()) return std::nullopt;
  return value;
}

std::string dump(const Value& value) {
  return value.dump(-1, ' ', false, Value::error_handler_t::replace);
}

const Value& field(const Value& object, const char* name) {
  static const Value absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

std::string text(const Value& object, const char* name) {
  const Value& value = field(object, name);
  return value.is_string() ? value.get<std::string>() : std::string();
}

int64_t count(const Value& object, const char* name) {
  const Value& value = field(object, name);
  if (!value.is_number()) return 0;
  return static_cast<int64_t>(std::clamp(value.get<double>(), 0.0, kCountLimit));
}

const Value& list(const Value& object, const char* name) {
  static const Value empty = Value::array();
  const Value& value = field(object, name);
  return value.is_array() ? value : empty;
}

std::string joined_text(const Value& object, const char* name) {
  std::string joined = text(object, name);
  for (const auto& part : list(object, name)) {
    joined += part.is_string() ? part.get<std::string>() : text(part, "text");
  }
  return joined;
}

void append(Value& object, const char* name, std::string_view more) {
  if (!object.is_object()) object = Value::object();
  Value& target = object[name];
  if (!target.is_string()) target = "";
  target.get_ref<std::string&>() += more;
}

std::string elements(const Value& array) {
  const std::string whole = dump(array);
  return whole.substr(1, whole.size() - 2);
}

std::optional<Value> arguments(std::string_view text) {
  // Not mended as parse() does it: some protocols send the text itself back.
  if (too_deep(text)) return std::nullopt;
  Value value = Value::parse(text, nullptr, false);
  if (!value.is_object()) return std::nullopt;
  return value;
}

}  // namespace hawkeye::wire
