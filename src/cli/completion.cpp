#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "support/assets.hpp"
#include "support/text.hpp"

namespace hawkeye::cli {
namespace {

struct CompletionFlags {
  std::string shell;
  std::string typed;
};

std::vector<std::string> values_of(const CLI::Option& option) {
  std::vector<std::string> values;
  if (option.check_lname("arch")) {
    for (const auto& architecture : load_architectures()) values.push_back(architecture.name);
  } else if (const std::string type = option.get_type_name(); type.ends_with('}')) {
    const size_t open = type.find('{');  // "TEXT:{eager,compile}"
    values = split(type.substr(open + 1, type.size() - open - 2), ',');
  }
  return values;
}

/// What may come next. `typed` is the command line, with its last word unfinished. The shell
/// offers files where there is nothing.
std::vector<std::string> completions(const CLI::App& app, const std::string& typed) {
  auto words = split(' ' + typed, ' ');
  const std::string last = words.back();
  words.pop_back();
  const CLI::App* command = &app;
  for (const auto& word : words) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->get_name() == word; });
    if (!named.empty()) command = named.front();
  }
  std::vector<std::string> offers;
  const auto* flag =
      words.back().starts_with("--") ? command->get_option_no_throw(words.back()) : nullptr;
  if (flag != nullptr && flag->get_items_expected_max() > 0) {
    offers = values_of(*flag);
  } else if (last.starts_with('-')) {
    for (const auto* option : command->get_options()) {
      if (option->get_group().empty()) continue;
      for (const auto& name : option->get_lnames()) offers.push_back("--" + name);
    }
  } else {
    for (const auto* each : command->get_subcommands({})) offers.push_back(each->get_name());
  }
  std::erase_if(offers, [&](const auto& offer) { return !offer.starts_with(last); });
  return offers;
}

}  // namespace

Subcommand add_completion(CLI::App& app) {
  auto flags = std::make_shared<CompletionFlags>();
  auto* command = app.add_subcommand("completion", "Print a shell's completion script");
  command->add_option("SHELL", flags->shell)
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
  auto* typed = command->add_option("--typed", flags->typed)->group("");  // For the scripts.
  command->footer(
      "Examples:\n"
      "  source <(hawkeye completion bash)\n"
      "  hawkeye completion fish | source");
  return {command, [&app, flags, typed] {
            if (typed->count() == 0) {
              print_text(std::string(asset_text("src/cli/completion/hawkeye." + flags->shell)));
            } else {
              for (const auto& offer : completions(app, flags->typed)) print_text(offer + '\n');
            }
            return ExitCode::kSuccess;
          }};
}

}  // namespace hawkeye::cli
