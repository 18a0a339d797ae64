#include "model/wire.hpp"

#include <algorithm>

namespace hawkeye::wire {
namespace {

constexpr int kDepthLimit = 64;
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

}  // namespace

std::optional<Value> parse(std::string_view text) {
  if (too_deep(text)) return std::nullopt;
  Value value = Value::parse(text, nullptr, false);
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
  std::optional<Value> value = parse(text);
  if (value && !value->is_object()) value.reset();
  return value;
}

}  // namespace hawkeye::wire
