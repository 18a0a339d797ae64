#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "evaluate/diagnostics.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace hawkeye::cli {
namespace {

struct DoctorFlags {
  MachineFlags machine;
  bool json = false;
};

ExitCode run_doctor(const DoctorFlags& flags) {
  Worker worker(flags.machine.worker_options());
  log::status("checking the machine ...");
  const auto findings = worker.request({{"do", "doctor"}}).get<std::vector<MachineFinding>>();
  const bool ready =
      std::ranges::none_of(findings, [](const auto& each) { return each.required && !each.found; });
  const std::string& arch = worker.machine().architecture.name;
  if (flags.json) {
    print_json({{"arch", arch}, {"ready", ready}, {"checks", findings}});
  } else {
    std::vector<std::vector<std::string>> rows;
    rows.reserve(findings.size());
    for (const auto& each : findings)
      rows.push_back({each.found      ? "found"
                      : each.required ? "MISSING"
                                      : "absent",
                      each.name, each.detail});
    print_text(fmt::format(
        "{}\n{} {}.\n", format_table(rows),
        ready ? "Ready to build and run kernels for" : "Not ready to run kernels for", arch));
  }
  return ready ? ExitCode::kSuccess : ExitCode::kMachineLacks;
}

}  // namespace

Subcommand add_doctor(CLI::App& app) {
  auto flags = std::make_shared<DoctorFlags>();
  auto* command =
      app.add_subcommand("doctor", "Say what this machine has, what it lacks, and how to get it");
  add_json_flag(*command, flags->json);
  add_machine_flags(*command, flags->machine);
  command->footer("Examples:\n  hawkeye doctor\n  hawkeye doctor --arch sm_90");
  return {command, [flags] { return run_doctor(*flags); }};
}

}  // namespace hawkeye::cli
