#include "support/assets.hpp"

#include <map>
#include <stdexcept>

#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

extern "C" const char hawkeye_embedded_assets[];

namespace hawkeye {
namespace {

const std::map<std::string_view, std::string_view>& embedded_assets() {
  static const auto assets = [] {
    std::map<std::string_view, std::string_view> found;
    for (const char* next = hawkeye_embedded_assets; *next != '\0';) {
      const std::string_view path = next;
      const std::string_view text = path.end() + 1;
      found.emplace(path, text);
      next = text.end() + 1;
    }
    return found;
  }();
  return assets;
}

fs::path unpack_assets() {
  fs::path folder = cache_folder() / "assets" / assets_hash("").substr(0, 16);
  if (!fs::is_directory(folder)) {
    TemporaryFolder partial(folder.parent_path());
    for (const auto& [path, text] : embedded_assets()) write_file(partial.path() / path, text);
    partial.publish(folder);
  }
  return folder;
}

}  // namespace

std::string_view asset_text(std::string_view path) {
  const auto found = embedded_assets().find(path);
  if (found == embedded_assets().end()) throw std::logic_error("no asset " + std::string(path));
  return found->second;
}

std::string assets_hash(std::string_view prefix) {
  std::string hashes;
  for (const auto& [path, text] : embedded_assets()) {
    if (path.starts_with(prefix)) hashes.append(path).append(sha256(text));
  }
  return sha256(hashes);
}

const fs::path& assets_folder() {
  static const fs::path folder = unpack_assets();
  return folder;
}

}  // namespace hawkeye
