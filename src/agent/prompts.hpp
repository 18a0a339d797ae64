#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/conversation.hpp"
#include "support/files.hpp"

namespace hawkeye {

/// The files of src/agent/prompts/, with the user's in place of their namesakes.
class Prompts {
 public:
  using Values = std::map<std::string, std::string>;

  /// Throws bad_input for a file, a note, a tool or a {{placeholder}} that hawkeye does not know.
  explicit Prompts(const fs::path& user_folder);

  /// A file, or an entry of notes.json, with its {{placeholders}} filled.
  std::string text(const std::string& name, const Values& values = {}) const;

  const ToolSpec& tool(const std::string& name) const { return tools_.at(name); }

 private:
  void override_with(const fs::path& file);
  void replace_text(const std::string& name, const std::string& text, const fs::path& file);

  std::map<std::string, std::string> texts_;
  std::map<std::string, ToolSpec> tools_;
};

/// The folder of the shipped prompts, for the user to copy from.
fs::path shipped_prompts_folder();

}  // namespace hawkeye
