#include "support/environment.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

fs::path xdg_folder(const char* variable, const char* under_home) {
  if (const auto folder = environment_variable(variable)) return fs::absolute(*folder) / "hawkeye";
  if (const auto home = environment_variable("HOME"))
    return fs::path(*home) / under_home / "hawkeye";
  throw machine_lacks("neither HOME nor {} is set. Set one to a folder that you can write.",
                      variable);
}

bool is_runnable(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && ::access(file.c_str(), X_OK) == 0;
}

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::vector<std::string> environment_without_keys() {
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool is_key = contains(name, "API_KEY") || name.ends_with("_AUTH_TOKEN");
    const bool stands_for_key = name.starts_with("HAWKEYE_") &&
                                (name.ends_with("_HEADERS") || name.ends_with("_TOKEN_COMMAND"));
    if (!is_key && !stands_for_key) kept.emplace_back(text);
  }
  return kept;
}

fs::path cache_folder() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }
fs::path data_folder() { return xdg_folder("XDG_DATA_HOME", ".local/share"); }
fs::path config_folder() { return xdg_folder("XDG_CONFIG_HOME", ".config"); }

fs::path executable_path() {
  // Read once: after a rebuild the link names a deleted file.
  static const fs::path path = fs::read_symlink("/proc/self/exe");
  return path;
}

fs::path tools_folder() {
  if (const auto folder = environment_variable("HAWKEYE_TOOLS")) return fs::absolute(*folder);
  return executable_path().parent_path().parent_path() / ".tools";
}

std::optional<fs::path> find_program(std::string_view name) {
  if (contains(name, "/")) {
    return is_runnable(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  auto folders = split(environment_variable("PATH").value_or("/usr/bin:/bin"), ':');
  folders.push_back((tools_folder() / "bin").string());
  for (const auto& folder : folders) {
    const fs::path file = fs::path(folder) / name;
    if (!folder.empty() && is_runnable(file)) return fs::absolute(file);
  }
  return std::nullopt;
}

int core_count() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  return std::max(1, CPU_COUNT(&allowed));
}

size_t physical_memory_bytes() {
  return static_cast<size_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
}

}  // namespace hawkeye
