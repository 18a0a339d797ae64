#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(nlohmann::json& json, const std::optional<T>& value) {
    json = value ? nlohmann::json(*value) : nlohmann::json();
  }
  static void from_json(const nlohmann::json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional<T>(json.get<T>());
  }
};

namespace hawkeye {

using Json = nlohmann::json;

/// Like Json::dump, but survives the invalid UTF-8 that compilers and kernels print.
std::string to_text(const Json& json, int indent = -1);

/// Throws bad_input with the file and the position of a syntax error.
Json read_json(const std::filesystem::path& file);

template <typename T>
void read_field(const Json& json, const char* name, T& field) {
  const auto found = json.find(name);
  if (found != json.end() && !found->is_null()) found->get_to(field);
}

}  // namespace hawkeye

// HAWKEYE_DECLARE_JSON(Type) goes beside a struct, and HAWKEYE_DEFINE_JSON(Type, fields...) in its
// source file, which keeps the conversions out of every other module's compile. A missing field
// keeps its default and an unknown one is ignored, so stored records open in any release.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HAWKEYE_DECLARE_JSON(Type)                        \
  void to_json(::hawkeye::Json& json, const Type& value); \
  void from_json(const ::hawkeye::Json& json, Type& value)
#define HAWKEYE_WRITE_FIELD(field) json[#field] = value.field;
#define HAWKEYE_READ_FIELD(field) ::hawkeye::read_field(json, #field, value.field);
#define HAWKEYE_DEFINE_JSON(Type, ...)                                          \
  void to_json(::hawkeye::Json& json, const Type& value) {                      \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HAWKEYE_WRITE_FIELD, __VA_ARGS__)) \
  }                                                                             \
  void from_json(const ::hawkeye::Json& json, Type& value) {                    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(HAWKEYE_READ_FIELD, __VA_ARGS__))  \
  }
// NOLINTEND(bugprone-macro-parentheses)
