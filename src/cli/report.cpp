#include "report/report.hpp"

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"

namespace hawkeye::cli {
namespace {

struct ReportFlags {
  std::vector<std::string> runs;
  std::string out;
  bool json = false;
};

ExitCode run_report(const ReportFlags& flags) {
  std::vector<RunRecord> runs;
  runs.reserve(flags.runs.size());
  for (const auto& folder : flags.runs) runs.push_back(read_run(folder));
  fs::path file = flags.out.empty() ? runs.front().folder : fs::path(flags.out);
  if (fs::is_directory(file)) file /= "report.html";
  write_file(file, render_report(runs));
  if (flags.json) {
    print_json({{"report", fs::absolute(file).lexically_normal()}});
  } else {
    print_text(file.string() + '\n');
  }
  return ExitCode::kSuccess;
}

}  // namespace

Subcommand add_report(CLI::App& app) {
  auto flags = std::make_shared<ReportFlags>();
  auto* command = app.add_subcommand("report", "Show a run, or compare several, in one HTML file");
  command->add_option("RUN", flags->runs, "Their folders")->type_name("")->required();
  command->add_option("--out", flags->out, "The file (default: report.html in the first run)")
      ->type_name("FILE");
  add_json_flag(*command, flags->json);
  command->footer(
      "Examples:\n"
      "  hawkeye report run\n"
      "  hawkeye report hawkeye-runs/gemm-* --out compared.html");
  return {command, [flags] { return run_report(*flags); }};
}

}  // namespace hawkeye::cli
