#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/model.hpp"

namespace hawkeye {

/// `flags`, over the HAWKEYE_* variables, over the config file's entry for the chosen model.
/// `flags` has the fields of ModelSettings. Throws bad_input for a bad value or a broken file.
ModelSettings resolve_settings(const Json& flags);

/// A run's stored settings, changed by `flags`. Another model inherits none of them.
ModelSettings resolve_settings(const Json& flags, const ModelSettings& stored);

/// "3,15" or "3,15,0.3,6": input, output, cache read, cache write.
Prices parse_prices(const std::string& text);

struct Header {
  std::string name, value;
};

/// Where requests go and what they carry. It holds secrets, so it has no JSON form.
struct Endpoint {
  std::string provider;
  std::string name;
  std::string url;                     ///< With the API's version: https://api.anthropic.com/v1
  std::string query;                   ///< The base URL's, which every request keeps.
  std::string key;                     ///< Empty where a token or an extra header takes its place.
  std::string key_variable;            ///< Of the key, or of what takes its place.
  std::string token_command_variable;  ///< Empty unless it is set.
  std::vector<Header> extra_headers;
  std::string effort;
  std::optional<int64_t> max_output_tokens;

  /// A route's URL with the query.
  std::string with_query(const std::string& route_url) const;
};

/// Throws bad_input for bad settings, and machine_lacks for an absent key.
Endpoint find_endpoint(const ModelSettings& settings);

}  // namespace hawkeye
