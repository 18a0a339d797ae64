#pragma once

#include <string>
#include <vector>

// Where a worker runs: the values of --on and --devices (docs/clusters.md).

namespace hawkeye {

struct Place {
  enum class Kind { kLocal, kSsh, kSlurm };

  Kind kind = Kind::kLocal;
  std::string name = "local";        ///< For messages: the first word of --on.
  std::string host;                  ///< [USER@]HOST
  std::string program;               ///< A hawkeye on that host. Empty: this one is copied there.
  std::vector<std::string> options;  ///< For ssh or srun.
  int device = 0;
};

/// One place for each device of each `on`; no `on` means this machine. Throws bad_input.
std::vector<Place> parse_places(const std::vector<std::string>& on,
                                const std::vector<int>& devices);

/// Splits at blanks, and honours quotes and backslashes as a shell does. Nothing is expanded.
std::vector<std::string> split_words(const std::string& text);

/// A word that a shell takes as data.
std::string quote_word(const std::string& word);

}  // namespace hawkeye
