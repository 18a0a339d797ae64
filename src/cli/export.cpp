#include "export/export.hpp"

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "support/log.hpp"

namespace hawkeye::cli {
namespace {

struct ExportFlags {
  std::string run;
  std::string out;
  ExportOptions options;
  bool json = false;
};

ExitCode run_export(ExportFlags& flags) {
  const RunRecord run = read_run(flags.run);
  flags.options.folder = flags.out.empty() ? run.folder / "export" : fs::path(flags.out);
  log::status("exporting ...");
  const Json manifest = export_kernel(run, flags.options);
  if (flags.json) {
    print_json({{"folder", fs::absolute(flags.options.folder).lexically_normal()},
                {"manifest", manifest}});
  } else {
    print_text(
        fmt::format("Exported {} to {} ({})\nInstall that folder with pip, then `from {} import "
                    "ModelNew`; or load its model_new.py by path.\n",
                    run.started.name, flags.options.folder.string(),
                    one_line(manifest.at("verdict")), manifest.at("package").get<std::string>()));
  }
  return ExitCode::kSuccess;
}

}  // namespace

Subcommand add_export(CLI::App& app) {
  auto flags = std::make_shared<ExportFlags>();
  auto* command = app.add_subcommand("export", "Package a run's kernel for PyTorch and C");
  command->add_option("RUN", flags->run, "The run's folder")->type_name("")->required();
  command
      ->add_option("--out", flags->out, "A new folder, or an earlier export (default: RUN/export)")
      ->type_name("DIR");
  command
      ->add_option("--name", flags->options.package,
                   "The name in Python, C and CMake (default: OP_kernel)")
      ->type_name("NAME");
  command->add_option("--candidate", flags->options.candidate, "Which one (default: the best)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  command->add_flag("--unverified", flags->options.unverified,
                    "Allow a kernel that is not verified");
  command->add_option("--python", flags->options.python, "A Python that has PyTorch 2")
      ->type_name("PATH");
  add_json_flag(*command, flags->json);
  command->footer(
      "Examples:\n"
      "  hawkeye export run --out fast_attention\n"
      "  hawkeye eval fast_attention");
  return {command, [flags] { return run_export(*flags); }};
}

}  // namespace hawkeye::cli
