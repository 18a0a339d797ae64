#include "model/settings.hpp"

#include <gtest/gtest.h>

#include <cstdlib>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace hawkeye {
namespace {

class Settings : public testing::Test {
 protected:
  void SetUp() override {
    ::clearenv();
    set("XDG_CONFIG_HOME", folder_.path());
  }

  static void set(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }

  void configure(const std::string& text) const {
    write_file(folder_.path() / "hawkeye/config.json", text);
  }

  static ModelSettings resolve(const char* flags = "{}") {
    return resolve_settings(Json::parse(flags));
  }

 private:
  TemporaryFolder folder_;
};

TEST_F(Settings, FlagsComeBeforeVariablesAndVariablesBeforeTheFile) {
  EXPECT_EQ(resolve().model, "");
  configure(R"({"version":1,"model":"openai/a","models":{"openai/a":{"effort":"low"}}})");
  EXPECT_EQ(resolve().effort, "low");
  set("HAWKEYE_EFFORT", "medium");
  EXPECT_EQ(resolve().effort, "medium");
  EXPECT_EQ(resolve(R"({"effort":"high"})").effort, "high");
  EXPECT_EQ(resolve(R"({"model":"none"})").model, "");
}

TEST_F(Settings, OneProvidersAddressNeverGetsAnothersKey) {
  set("HAWKEYE_MODEL", "local/a");
  set("HAWKEYE_BASE_URL", "http://localhost:1/v1");
  set("OPENAI_API_KEY", "secret");
  const ModelSettings local = resolve();
  EXPECT_EQ(find_endpoint(local).key, "");
  EXPECT_EQ(resolve(R"({"model":"openai/b"})").base_url, "");
  EXPECT_EQ(resolve_settings({{"model", "openai/b"}}, local).base_url, "");
  EXPECT_EQ(resolve_settings({{"effort", "low"}}, local).base_url, local.base_url);
}

TEST_F(Settings, BadFilesAreRefused) {
  for (const char* text : {
           "[",
           R"({"model":"openai/a"})",
           R"({"version":2})",
           R"({"version":1,"api_key":"k"})",
           R"({"version":1,"model":3})",
           R"({"version":1,"models":{"openai/a":{"effort":3}}})",
           R"({"version":1,"models":{"openai/a":{"prices":{"input":1}}}})",
           R"({"version":1,"models":{"openai/a":{"prices":{"input":1,"output":1,"cahce":1}}}})",
       }) {
    configure(text);
    EXPECT_THROW(resolve(), Error) << text;
  }
}

TEST_F(Settings, BadValuesAreRefused) {
  for (const char* flags : {
           R"({"model":"gpt"})",
           R"({"model":"openai/"})",
           R"({"model":"other/a"})",
           R"({"model":"local/a"})",
           R"({"model":"local/a","base_url":"localhost:1"})",
           R"({"model":"local/a","base_url":"file:///tmp"})",
           R"({"model":"local/a","base_url":"http://user:secret@localhost:1"})",
           R"({"model":"local/a","base_url":"http://localhost:1/v1?a=b&api-key=secret"})",
           R"({"model":"gemini/a","effort":"max"})",
           R"({"model":"openai/a","idle_timeout_seconds":0})",
           R"({"model":"openai/a","prices":{"input":-1}})",
           R"({"effort":"high"})",
       }) {
    EXPECT_THROW(resolve(flags), Error) << flags;
  }
  for (const char* prices : {"", "3", "3,", "3,x", "3,nan", "1,2,3,4,5"}) {
    EXPECT_THROW(parse_prices(prices), Error) << prices;
  }
}

TEST_F(Settings, ABaseUrlMayLeaveOutTheVersion) {
  for (const char* name : {"ANTHROPIC_API_KEY", "GEMINI_API_KEY"}) set(name, " key\n");
  const auto url = [](const char* model, const std::string& path) {
    return find_endpoint({.model = model, .base_url = "http://localhost" + path}).url.substr(16);
  };
  EXPECT_EQ(url("local/a", "/"), "/v1");
  EXPECT_EQ(url("local/a", "/v1beta/openai/"), "/v1beta/openai");
  EXPECT_EQ(url("anthropic/a", "/gateway"), "/gateway/v1");
  EXPECT_EQ(url("anthropic/a", "/v1"), "/v1");
  EXPECT_EQ(url("gemini/a", ""), "/v1beta");
  EXPECT_EQ(find_endpoint({.model = "gemini/a"}).key, "key");
}

TEST_F(Settings, HeadersAndTokensReachOneProviderAndNoChild) {
  set("OPENAI_API_KEY", "key");
  set("HAWKEYE_LOCAL_HEADERS", "A: secret");
  set("HAWKEYE_LOCAL_TOKEN_COMMAND", "echo secret");
  const Endpoint other = find_endpoint({.model = "openai/a"});
  EXPECT_TRUE(other.extra_headers.empty() && other.token_command_variable.empty());
  EXPECT_EQ(environment_without_keys().size(), 1U);
  for (const char* bad : {"secret", "A:", ": b", "A: b\rB: c"}) {
    set("HAWKEYE_OPENAI_HEADERS", bad);
    EXPECT_THROW(find_endpoint({.model = "openai/a"}), Error) << bad;
  }
}

TEST_F(Settings, AKeyCannotAddAHeader) {
  set("OPENAI_API_KEY", "key\r\nOther: header");
  EXPECT_THROW(find_endpoint({.model = "openai/a"}), Error);
}

}  // namespace
}  // namespace hawkeye
