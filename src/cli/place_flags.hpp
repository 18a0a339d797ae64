#pragma once

#include <CLI/CLI.hpp>

#include "cli/shared_flags.hpp"
#include "remote/launch.hpp"

namespace hawkeye::cli {

/// Where the workers run.
struct PlaceFlags {
  std::vector<std::string> on;
  std::vector<int> devices;

  /// Never empty. Throws bad_input.
  std::vector<Place> places(const MachineFlags& machine) const;
};

/// --on, for a command that has one worker.
void add_place_flag(CLI::App& command, PlaceFlags& flags);

/// A repeatable --on, and --devices. Call it after add_machine_flags.
void add_places_flags(CLI::App& command, PlaceFlags& flags);

}  // namespace hawkeye::cli
