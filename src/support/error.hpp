#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace hawkeye {

enum class ExitCode { kSuccess = 0, kAnswerIsNo = 1, kBadInput = 2, kMachineLacks = 3 };

/// Ends the command. The message names the cause and the next step. A candidate's failure is
/// never an Error: it is a Verdict.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

template <typename... Args>
Error bad_input(fmt::format_string<Args...> format, Args&&... args) {
  return {ExitCode::kBadInput, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Error machine_lacks(fmt::format_string<Args...> format, Args&&... args) {
  return {ExitCode::kMachineLacks, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace hawkeye
