#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/json.hpp"

// JSON as providers send it. The readers never throw: a field that is absent or of another type
// reads as empty, because servers that imitate a protocol differ in every detail.

namespace hawkeye::wire {

/// Keeps the order of keys, so that a message goes back as it came.
using Value = nlohmann::ordered_json;

/// Nothing if it is not JSON, or is nested deeply enough to exhaust the stack. Invalid UTF-8
/// and halves of surrogate pairs read as U+FFFD.
std::optional<Value> parse(std::string_view text);
std::string dump(const Value& value);

const Value& field(const Value& object, const char* name);
std::string text(const Value& object, const char* name);
/// A count from 0 to 2^40, so that sums cannot overflow.
int64_t count(const Value& object, const char* name);
/// The field if it is an array, else an empty array.
const Value& list(const Value& object, const char* name);

/// The text of a field that is a string, or a list of parts with a `text` each.
std::string joined_text(const Value& object, const char* name);

/// Adds to the end of a string field, which need not exist yet.
void append(Value& object, const char* name, std::string_view more);

/// An array's elements with commas between them, ready to join a longer array.
std::string elements(const Value& array);

/// The arguments of a call if they are a JSON object. Servers refuse any other kind in the history.
std::optional<Value> arguments(std::string_view text);

}  // namespace hawkeye::wire
