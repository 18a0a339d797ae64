#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hawkeye {

/// The variable's value; nothing if it is unset or empty.
std::optional<std::string> environment_variable(const char* name);

/// This process's environment as NAME=VALUE, less the keys of model providers.
std::vector<std::string> environment_without_keys();

/// hawkeye's own folder under XDG_CACHE_HOME, XDG_DATA_HOME and XDG_CONFIG_HOME. Not created.
std::filesystem::path cache_folder();
std::filesystem::path data_folder();
std::filesystem::path config_folder();

std::filesystem::path executable_path();

/// Where scripts/hawkeye installs tools: `.tools` beside the build folder. May not exist.
std::filesystem::path tools_folder();

/// Looks on PATH, then in the tools folder. A name with a slash is only checked.
std::optional<std::filesystem::path> find_program(std::string_view name);

/// The cores that this process may use.
int core_count();

size_t physical_memory_bytes();

}  // namespace hawkeye
