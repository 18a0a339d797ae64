#include "evaluate/op_files.hpp"

#include <algorithm>
#include <set>

#include "support/text.hpp"

namespace hawkeye {
namespace {

/// The first names of `import a.b, c as d` and of `from a.b import c`.
std::vector<std::string> imported_names(const std::string& source) {
  std::vector<std::string> names;
  for (const auto& line : split(replace_all(source, ";", "\n"), '\n')) {
    const std::string statement = trim(line);
    if (!statement.starts_with("import ") && !statement.starts_with("from ")) continue;
    for (const auto& piece : split(statement.substr(statement.find(' ')), ',')) {
      const std::string name = trim(piece);
      names.push_back(name.substr(0, name.find_first_of(". \t#")));
      if (statement.starts_with("from ")) break;
    }
  }
  std::erase_if(names, [](const auto& name) { return name.empty() || contains(name, "/"); });
  return names;
}

std::vector<fs::path> files_of_module(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  if (const fs::path file = folder / (name + ".py"); fs::is_regular_file(file, ignored))
    return {file};
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder / name, ignored)) {
    if (entry.path().extension() == ".py") files.push_back(entry.path());
  }
  return files;
}

/// Where a request names Python files: `op` is an OpRequest or an OpHandle.
std::vector<Json*> op_paths(Json& request) {
  if (!request.contains("op")) return {};
  Json& op = request["op"];
  if (!op.contains("request")) return {&op["path"]};
  std::vector<Json*> paths = {&op["request"]["path"]};
  for (Json& file : op["baseline_files"]) paths.push_back(&file);
  return paths;
}

}  // namespace

std::vector<fs::path> imported_neighbours(const fs::path& python_file) {
  std::set<fs::path> found = {python_file};
  for (std::vector<fs::path> unread = {python_file}; !unread.empty();) {
    const std::string source = read_file(unread.back());
    unread.pop_back();
    for (const auto& name : imported_names(source)) {
      for (const auto& file : files_of_module(python_file.parent_path(), name)) {
        if (found.insert(file).second) unread.push_back(file);
      }
    }
  }
  found.erase(python_file);
  return {found.begin(), found.end()};
}

void anchor_op_paths(Json& request) {
  for (Json* path : op_paths(request))
    *path = fs::absolute(path->get<std::string>()).lexically_normal();
}

Json pack_op_files(const Json& request) {
  Json named = request;
  Json files = Json::object();
  for (const Json* path : op_paths(named)) {
    const fs::path file = path->get<std::string>();
    files[file] = read_file(file);
    for (const auto& neighbour : imported_neighbours(file)) files[neighbour] = read_file(neighbour);
  }
  return files;
}

std::string unpack_op_files(Json& request, const fs::path& scratch) {
  const auto files = request.value("files", std::map<std::string, std::string>());
  const auto is_here = [](const auto& file) {
    std::error_code ignored;
    return fs::is_regular_file(file.first, ignored) && read_file(file.first) == file.second;
  };
  if (std::ranges::all_of(files, is_here)) return "";
  std::string prefix = scratch / sha256(to_text(files)).substr(0, 16);
  for (const auto& [path, content] : files) {
    if (!fs::exists(prefix + path)) write_file(prefix + path, content);
  }
  for (Json* path : op_paths(request)) *path = prefix + path->get<std::string>();
  return prefix;
}

}  // namespace hawkeye
