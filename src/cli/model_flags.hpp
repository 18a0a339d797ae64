#pragma once

#include <CLI/CLI.hpp>

#include "model/model.hpp"

namespace hawkeye::cli {

struct ModelFlags {
  Json given = Json::object();  ///< The flags on the command line, by their config file names.

  /// Flags, over HAWKEYE_* variables, over the config file. `model` is empty if none of them names
  /// one, or with `--model none`. Throws bad_input for a bad value or a broken file.
  ModelSettings settings() const;

  /// For a resumed run: its own settings, changed only by flags.
  ModelSettings settings_over(const ModelSettings& stored) const;
};

/// --model, --base-url, --effort, --prices, --max-output-tokens, --context-tokens, --idle-timeout,
/// --retry-time
void add_model_flags(CLI::App& command, ModelFlags& flags);

}  // namespace hawkeye::cli
