#include "cli/place_flags.hpp"

namespace hawkeye::cli {
namespace {

CLI::Option* add_on_option(CLI::App& command, PlaceFlags& flags, const std::string& more) {
  return command
      .add_option("--on", flags.on, "local, 'ssh://HOST [OPTIONS]' or 'slurm [OPTIONS]'" + more)
      ->type_name("PLACE")
      ->allow_extra_args(false)
      ->group("Machine");
}

}  // namespace

std::vector<Place> PlaceFlags::places(const MachineFlags& machine) const {
  return parse_places(on, devices.empty() ? std::vector{machine.device} : devices);
}

void add_place_flag(CLI::App& command, PlaceFlags& flags) {
  add_on_option(command, flags, "")->expected(1);
}

void add_places_flags(CLI::App& command, PlaceFlags& flags) {
  add_on_option(command, flags, "; repeatable");
  command.add_option("--devices", flags.devices, "Several GPUs, with a worker on each")
      ->type_name("0,1,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(0, 1023).description(""))
      ->excludes("--device")
      ->group("Machine");
}

}  // namespace hawkeye::cli
