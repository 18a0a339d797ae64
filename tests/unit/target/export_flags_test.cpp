#include <gtest/gtest.h>

#include <algorithm>

#include "support/assets.hpp"
#include "support/error.hpp"
#include "target/target.hpp"

namespace hawkeye {
namespace {

/// Those that only link, find files or report leave the kernel's code as it is.
bool shapes_the_code(const std::string& word) {
  const auto others = {"-o",
                       "-x",
                       "-L",
                       "-l",
                       "-Wl,",
                       "-Xlinker",
                       "-shared",
                       "-fPIC",
                       "-Xcompiler=-fPIC",
                       "-cudart",
                       "--no-device-link",
                       "--rocm-path",
                       "--keep",
                       "-Xptxas=-v",
                       "-fmax-errors"};
  return word.starts_with('-') &&
         std::ranges::none_of(others, [&](const char* other) { return word.starts_with(other); });
}

class ExportFlags : public testing::TestWithParam<const char*> {};

TEST_P(ExportFlags, AreTheEvaluators) {
  std::vector<std::string> evaluated;
  try {
    evaluated = make_target(GetParam())->kernel_command({}, "kernel", "out", Libraries::kForbidden);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  std::erase_if(evaluated, std::not_fn(shapes_the_code));
  const Json toolchains = Json::parse(asset_text("src/export/templates/toolchains.json"));
  EXPECT_EQ(toolchains.at(GetParam()).at("flags"), Json(evaluated));
}

INSTANTIATE_TEST_SUITE_P(Targets, ExportFlags, testing::Values("cpu", "cuda", "hip"));

}  // namespace
}  // namespace hawkeye
