#include "target/cuda_compatibility.hpp"

#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace hawkeye {

std::vector<std::string> cuda_compatibility_folders() {
  auto folders = split(environment_variable("LD_LIBRARY_PATH").value_or(""), ':');
  // Containers name these in the loader's cache instead.
  std::error_code absent;
  for (const auto& toolkit : fs::directory_iterator("/usr/local", absent)) {
    for (const char* part : {"compat", "compat/lib"}) folders.push_back(toolkit.path() / part);
  }
  std::erase_if(folders, [&](const std::string& folder) {
    return !contains(folder, "compat") || !fs::exists(fs::path(folder) / "libcuda.so.1", absent);
  });
  return folders;
}

}  // namespace hawkeye
