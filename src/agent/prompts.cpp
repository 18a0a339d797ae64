#include "agent/prompts.hpp"

#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/placeholders.hpp"
#include "support/text.hpp"

namespace hawkeye {

fs::path shipped_prompts_folder() { return assets_folder() / "src/agent/prompts"; }

Prompts::Prompts(const fs::path& user_folder) {
  const fs::path shipped = shipped_prompts_folder();
  read_json(shipped / "notes.json").get_to(texts_);
  for (const auto& tool : read_json(shipped / "tools.json")) tool.get_to(tools_[tool.at("name")]);
  for (const auto& file : fs::directory_iterator(shipped)) {
    if (file.path().extension() != ".json") texts_[file.path().filename()] = read_file(file);
  }
  if (user_folder.empty()) return;
  if (!fs::is_directory(user_folder)) {
    throw bad_input("--prompts {} is not a folder. Copy the files to change from {} into one.",
                    user_folder.string(), shipped.string());
  }
  for (const auto& file : fs::directory_iterator(user_folder)) {
    try {
      if (!file.path().filename().string().starts_with('.')) override_with(file);
    } catch (const Json::exception& error) {
      throw bad_input("{}: {}. Follow the form of the file in {}.", file.path().string(),
                      error.what(), shipped.string());
    }
  }
}

void Prompts::override_with(const fs::path& file) {
  if (file.filename() == "notes.json") {
    for (const auto& [name, text] : read_json(file).get<Values>()) {
      // Copies of an earlier release's notes have this one. A refusal gets no answer.
      if (name != "refused") replace_text(name, text, file);
    }
  } else if (file.filename() == "tools.json") {
    for (const auto& tool : read_json(file).get<std::vector<ToolSpec>>()) {
      if (!tools_.contains(tool.name)) {
        throw bad_input("{}: hawkeye has no tool `{}`. Remove it.", file.string(), tool.name);
      }
      tools_[tool.name].description = tool.description;
    }
  } else {
    replace_text(file.filename(), read_file(file), file);
  }
}

void Prompts::replace_text(const std::string& name, const std::string& text, const fs::path& file) {
  const auto shipped = texts_.find(name);
  if (shipped == texts_.end()) {
    throw bad_input("{}: hawkeye has no prompt `{}`. Its own are in {}.", file.string(), name,
                    shipped_prompts_folder().string());
  }
  substitute(text, [&](const std::string& placeholder) {
    const std::string spelled = "{{" + placeholder + "}}";
    if (contains(shipped->second, spelled)) return std::string();
    throw bad_input("{}: {} has no value here. Use those of the original in {}.", file.string(),
                    spelled, shipped_prompts_folder().string());
  });
  shipped->second = text;
}

std::string Prompts::text(const std::string& name, const Values& values) const {
  return substitute(texts_.at(name), [&](const std::string& key) { return values.at(key); });
}

}  // namespace hawkeye
