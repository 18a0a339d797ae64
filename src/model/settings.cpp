#include "model/settings.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <cstdlib>

#include "model/http.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace hawkeye {

HAWKEYE_DEFINE_JSON(ModelSettings, model, base_url, effort, max_output_tokens, context_tokens,
                    prices, idle_timeout_seconds, retry_seconds)

namespace {

constexpr int kConfigVersion = 1;

struct Provider {
  std::string_view name;
  const char* url = nullptr;
  const char* url_variable = nullptr;
  std::string_view version;
  std::string_view key_variables;  ///< In the order that the vendor's SDK tries them.
  std::string_view efforts;
};

constexpr std::array<Provider, 4> kProviders = {{
    {"openai", "https://api.openai.com", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY",
     "none minimal low medium high xhigh max"},
    {"anthropic", "https://api.anthropic.com", "ANTHROPIC_BASE_URL", "/v1",
     "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN", "none low medium high xhigh max"},
    {"gemini", "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", "/v1beta",
     "GOOGLE_API_KEY GEMINI_API_KEY", "none minimal low medium high xhigh"},
    {"local", nullptr, nullptr, "/v1", "HAWKEYE_API_KEY", "none minimal low medium high xhigh max"},
}};

const Provider& provider_of(const std::string& model) {
  const size_t slash = model.find('/');
  const auto* found = std::ranges::find(kProviders, model.substr(0, slash), &Provider::name);
  if (found == kProviders.end() || slash == std::string::npos || slash + 1 == model.size() ||
      (found->url != nullptr &&
       (!is_one_word(model) || model.find_first_of("?#") != std::string::npos))) {
    throw bad_input(
        "'{}' names no model. Write PROVIDER/NAME, where PROVIDER is openai, anthropic, gemini or "
        "local.",
        model);
  }
  return *found;
}

void validate(const ModelSettings& settings) {
  const Provider& provider = provider_of(settings.model);
  if (!settings.base_url.empty()) {
    parse_url(settings.base_url);
  } else if (provider.url == nullptr) {
    throw bad_input("{} needs its server's address, such as --base-url http://localhost:8080/v1.",
                    settings.model);
  }
  const auto efforts = split(provider.efforts, ' ');
  if (!settings.effort.empty() && std::ranges::find(efforts, settings.effort) == efforts.end()) {
    throw bad_input("{} has no effort '{}'. Choose one of: {}.", provider.name, settings.effort,
                    join(efforts, ", "));
  }
  const Prices prices = settings.prices.value_or(Prices{});
  const auto require = [](bool holds, const char* rule) {
    if (!holds) throw bad_input("{}.", rule);
  };
  require(settings.max_output_tokens.value_or(1) > 0, "--max-output-tokens must be above 0");
  require(settings.context_tokens.value_or(1) > 0, "--context-tokens must be above 0");
  require(settings.idle_timeout_seconds > 0 && std::isfinite(settings.idle_timeout_seconds),
          "--idle-timeout must be a number of seconds above 0");
  require(settings.retry_seconds >= 0 && std::isfinite(settings.retry_seconds),
          "--retry-time must be 0 or more seconds");
  require(std::min({prices.input, prices.output, prices.cache_read.value_or(0),
                    prices.cache_write.value_or(0)}) >= 0,
          "a price cannot be negative");
}

/// A misspelt price would silently lift a spending limit, so unknown fields are errors here.
void require_known_fields(const Json& given, const Json& known, const fs::path& file) {
  if (!given.is_object()) {
    throw bad_input("{} has {} where an object belongs.", file.string(), given.type_name());
  }
  std::vector<std::string> names;
  for (const auto& entry : known.items()) names.push_back(entry.key());
  for (const auto& entry : given.items()) {
    if (known.contains(entry.key())) continue;
    throw bad_input("{} has an unknown field '{}'. The fields there are {}; keys go in variables.",
                    file.string(), entry.key(), join(names, ", "));
  }
}

void check_config_entry(const std::string& model, const Json& entry, const fs::path& file) {
  Json known = ModelSettings{};
  known.erase("model");
  require_known_fields(entry, known, file);
  if (const auto prices = entry.find("prices"); prices != entry.end() && !prices->is_null()) {
    require_known_fields(*prices, Prices{}, file);
    if (!prices->contains("input") || !prices->contains("output")) {
      throw bad_input("{}: the prices of {} need `input` and `output`.", file.string(), model);
    }
  }
  try {
    entry.get<ModelSettings>();
  } catch (const Json::exception& error) {
    const std::string what = error.what();
    throw bad_input("{}: in the settings of {},{}.", file.string(), model,
                    what.substr(what.find(']') + 1));
  }
}

Json read_config() {
  Json config = {{"version", kConfigVersion}, {"model", ""}, {"models", Json::object()}};
  const auto named = environment_variable("HAWKEYE_CONFIG");
  if (!named && !environment_variable("HOME") && !environment_variable("XDG_CONFIG_HOME")) {
    return config;
  }
  const fs::path file = named ? fs::path(*named) : config_folder() / "config.json";
  if (std::error_code ignored; !named && !fs::exists(file, ignored)) return config;
  const Json given = read_json(file);
  if (!given.is_object() || given.value("version", Json()) != kConfigVersion) {
    throw bad_input("{} must be an object with \"version\": {}, the one that this hawkeye reads.",
                    file.string(), kConfigVersion);
  }
  require_known_fields(given, config, file);
  config.update(given);
  if (!config["model"].is_string() || !config["models"].is_object()) {
    throw bad_input("{}: `model` must be a string, and `models` an object.", file.string());
  }
  for (const auto& entry : config["models"].items()) {
    check_config_entry(entry.key(), entry.value(), file);
  }
  return config;
}

ModelSettings finish_settings(Json fields, const Json& flags) {
  fields.update(flags);
  auto settings = fields.get<ModelSettings>();
  if (settings.model == "none") return {};
  if (!settings.model.empty()) {
    validate(settings);
    return settings;
  }
  if (flags.size() > flags.count("model")) {
    throw bad_input("settings for a model were given, but no model. Add --model PROVIDER/NAME.");
  }
  return {};
}

/// One "Name: value" a line. No message quotes them, since they may be secret.
std::vector<Header> read_extra_headers(const std::string& variable) {
  std::vector<Header> headers;
  for (const auto& line : lines_of(environment_variable(variable.c_str()).value_or(""))) {
    if (trim(line).empty()) continue;
    const size_t colon = line.find(':');
    Header header{trim(line.substr(0, colon)), trim(line.substr(colon + 1))};
    if (colon == std::string::npos || header.name.empty() || header.value.empty() ||
        !is_one_word(header.name + replace_all(header.value, " ", ""))) {
      throw bad_input("{} has a line that is no header. Write one `Name: value` a line.", variable);
    }
    headers.push_back(std::move(header));
  }
  return headers;
}

bool carries_key(const Header& header) {
  const std::string name = lower_case(header.name);
  return name == "authorization" || name.ends_with("api-key");
}

/// Each provider has variables of its own, so that one's secrets never go to another.
void add_credentials(Endpoint& endpoint, const Provider& provider) {
  std::string prefix = fmt::format("HAWKEYE_{}_", provider.name);
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char c) { return std::toupper(c); });
  const std::string command_variable = prefix + "TOKEN_COMMAND";
  const std::string headers_variable = prefix + "HEADERS";
  endpoint.extra_headers = read_extra_headers(headers_variable);
  if (environment_variable(command_variable.c_str())) {
    endpoint.key_variable = endpoint.token_command_variable = command_variable;
    return;
  }
  if (std::ranges::any_of(endpoint.extra_headers, carries_key)) {
    endpoint.key_variable = headers_variable;
    return;
  }
  const auto variables = split(provider.key_variables, ' ');
  endpoint.key_variable = variables.front();
  for (const auto& variable : variables) {
    endpoint.key = trim(environment_variable(variable.c_str()).value_or(""));
    if (endpoint.key.empty()) continue;
    endpoint.key_variable = variable;
    break;
  }
  if (endpoint.key.empty() && endpoint.extra_headers.empty() && provider.url != nullptr) {
    throw machine_lacks("{}/{} needs a key. Set {}.", provider.name, endpoint.name,
                        join(variables, " or "));
  }
  if (!is_one_word(endpoint.key)) {
    throw machine_lacks("{} holds a space or a character that no key has. Set it to the key alone.",
                        endpoint.key_variable);
  }
}

}  // namespace

std::string Endpoint::with_query(const std::string& route_url) const {
  return query.empty() ? route_url : route_url + (contains(route_url, "?") ? '&' : '?') + query;
}

ModelSettings resolve_settings(const Json& flags) {
  if (flags.value("model", "") == "none") return {};
  const Json config = read_config();
  const std::string usual =
      environment_variable("HAWKEYE_MODEL").value_or(config["model"].get<std::string>());
  const std::string model = flags.value("model", usual);
  Json fields = config["models"].value(model, Json::object());
  fields["model"] = model;
  // An address meant for one provider must not receive another's key.
  const auto provider = [](const std::string& name) { return name.substr(0, name.find('/')); };
  if (usual.empty() || provider(usual) == provider(model)) {
    if (const auto url = environment_variable("HAWKEYE_BASE_URL")) fields["base_url"] = *url;
  }
  if (const auto effort = environment_variable("HAWKEYE_EFFORT")) fields["effort"] = *effort;
  return finish_settings(std::move(fields), flags);
}

ModelSettings resolve_settings(const Json& flags, const ModelSettings& stored) {
  if (flags.value("model", stored.model) != stored.model) return resolve_settings(flags);
  return finish_settings(stored, flags);
}

Prices parse_prices(const std::string& text) {
  std::vector<double> values;
  bool valid = true;
  for (const auto& piece : split(text, ',')) {
    char* end = nullptr;
    values.push_back(std::strtod(piece.c_str(), &end));
    valid = valid && !piece.empty() && *end == '\0' && std::isfinite(values.back());
  }
  if (!valid || values.size() < 2 || values.size() > 4) {
    throw bad_input(
        "--prices takes IN,OUT[,CACHE_READ[,CACHE_WRITE]] in dollars per million tokens, such as "
        "3,15,0.3; not '{}'.",
        text);
  }
  Prices prices{.input = values[0], .output = values[1]};
  if (values.size() > 2) prices.cache_read = values[2];
  if (values.size() > 3) prices.cache_write = values[3];
  return prices;
}

Endpoint find_endpoint(const ModelSettings& settings) {
  validate(settings);
  const Provider& provider = provider_of(settings.model);
  const Url url =
      parse_url(!settings.base_url.empty()
                    ? settings.base_url
                    : environment_variable(provider.url_variable).value_or(provider.url));
  // Anthropic's and Google's SDKs take a base without the version, and OpenAI's one with it.
  // On Vertex AI it comes before the project.
  const bool names_version = url.path.substr(url.path.rfind('/') + 1).starts_with("v1") ||
                             contains(url.path, "/publishers/");
  const bool adds_version =
      provider.name == "anthropic" || provider.name == "gemini" ? !names_version : url.path.empty();
  Endpoint endpoint{
      .provider = std::string(provider.name),
      .name = settings.model.substr(provider.name.size() + 1),
      .url = url.origin + url.path + std::string(adds_version ? provider.version : ""),
      .query = url.query,
      .effort = settings.effort,
      .max_output_tokens = settings.max_output_tokens};
  add_credentials(endpoint, provider);
  const bool has_secret = !endpoint.key.empty() || !endpoint.token_command_variable.empty() ||
                          !endpoint.extra_headers.empty();
  if (has_secret && !url.encrypted && !url.loopback) {
    log::warning(
        fmt::format("the credentials for {} go to {} unencrypted.", settings.model, url.origin));
  }
  return endpoint;
}

}  // namespace hawkeye
