#include "evaluate/op_files.hpp"

#include <algorithm>
#include <set>

#include "support/error.hpp"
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

std::vector<fs::path> files_in_strings(const fs::path& folder, const std::string& source) {
  std::vector<fs::path> files;
  for (const auto& piece : split(replace_all(source, "'", "\""), '"')) {
    std::error_code ignored;
    const bool is_inside = !piece.starts_with('/') && !contains(piece, "..");
    if (is_inside && fs::is_regular_file(folder / piece, ignored))
      files.push_back((folder / piece).lexically_normal());
  }
  return files;
}

}  // namespace

void name_op(OpRequest& op, const std::string& text) {
  std::error_code ignored;
  const size_t colon = text.rfind(':');
  const std::string file = text.substr(0, colon);
  const bool is_named = colon != std::string::npos && !fs::exists(text, ignored) &&
                        text.find('/', colon) == std::string::npos &&
                        (file.ends_with(".py") || fs::is_regular_file(file, ignored));
  op.path = is_named ? file : text;
  op.name = is_named ? text.substr(colon + 1) : "";
  if (is_named && op.name.empty())
    throw bad_input("{} has no name after its colon. Add a class or function of that file.", text);
  if (op.name == "Model") op.name.clear();
}

std::vector<SourceFile> users_sources(const std::vector<SourceFile>& sources) {
  std::vector<SourceFile> users = sources;
  std::erase_if(users, [](const SourceFile& source) { return source.hash.empty(); });
  return users;
}

fs::path source_path(const fs::path& op_file, const SourceFile& source) {
  return op_file.parent_path() / source.path;
}

SourceChanges compare_sources(const fs::path& op_file, const std::vector<SourceFile>& sources) {
  SourceChanges changes;
  for (const auto& source : users_sources(sources)) {
    const fs::path file = source_path(op_file, source);
    if (std::error_code ignored; !fs::is_regular_file(file, ignored)) {
      changes.missing.push_back(file.lexically_normal());
    } else if (sha256(read_file(file)) != source.hash) {
      changes.edited.push_back(file.lexically_normal());
    }
  }
  return changes;
}

std::string sources_hash(const std::vector<SourceFile>& sources) {
  std::set<std::string> files;
  for (const auto& source : users_sources(sources))
    files.insert(fs::path(source.path).filename().string() + source.hash);
  return files.empty() ? "" : sha256(to_text(files));
}

std::vector<fs::path> named_neighbours(const fs::path& python_file) {
  const fs::path folder = python_file.parent_path();
  std::set<fs::path> found = {python_file};
  for (std::vector<fs::path> unread = {python_file}; !unread.empty();) {
    const std::string source = read_file(unread.back());
    unread.pop_back();
    for (const auto& name : imported_names(source)) {
      for (const auto& file : files_of_module(folder, name)) {
        if (found.insert(file).second) unread.push_back(file);
      }
    }
    for (const auto& file : files_in_strings(folder, source)) found.insert(file);
  }
  found.erase(python_file);
  return {found.begin(), found.end()};
}

}  // namespace hawkeye
