#include "synth/synth.hpp"

#include "cli/commands.hpp"
#include "cli/model_flags.hpp"
#include "cli/search_flags.hpp"
#include "cli/shared_flags.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace hawkeye::cli {
namespace {

struct SynthFlags {
  synth::Order order;
  uint64_t seed = 0;
  std::string baseline = "both";
  bool no_run = false;
  bool json = false;
  ModelFlags model;
  MachineFlags machine;
};

std::string harvest_text(const synth::Harvest& harvest, const SynthFlags& flags) {
  std::vector<std::vector<std::string>> rows = {{"proposed", std::to_string(harvest.proposed)}};
  for (const char* filter : synth::kFilters) {
    rows.push_back(
        {fmt::format("dropped: {}", filter), std::to_string(harvest.dropped.at(filter))});
  }
  rows.push_back({"kept", std::to_string(harvest.tasks.size())});
  return format_table(rows) + fmt::format("The tasks are in {}{}.\n", flags.order.out.string(),
                                          flags.no_run ? ". They were traced, and not run" : "");
}

ExitCode run_synth(SynthFlags& flags) {
  flags.order.run = !flags.no_run;
  flags.order.terms.compile = flags.baseline == "both";
  // A model that is configured for `optimize` must not be paid for here unasked.
  const bool asked = !flags.model.given.empty();
  const ModelSettings model = asked ? flags.model.settings() : ModelSettings();
  const auto proposer =
      model.model.empty() ? synth::seeded_proposer(flags.seed) : synth::model_proposer(model);
  const auto harvest = synth::synthesize(flags.order, *proposer, flags.machine.worker_options());
  const Usage usage = proposer->usage();
  const auto dollars = model.prices ? std::optional(usage.cost(*model.prices)) : std::nullopt;
  if (flags.json) {
    print_json({{"tasks", harvest.tasks},
                {"proposed", harvest.proposed},
                {"dropped", harvest.dropped},
                {"ran", flags.order.run},
                {"tokens", usage.total()},
                {"dollars", dollars}});
  } else {
    print_text(harvest_text(harvest, flags));
    if (usage.total() > 0) print_text(fmt::format("The model used {} tokens.\n", usage.total()));
    if (dollars) print_text(fmt::format("That cost ${:.2f}.\n", *dollars));
  }
  if (std::ssize(harvest.tasks) == flags.order.count) return ExitCode::kSuccess;
  log::info(fmt::format("Gave up at {} of {} tasks. {} says why each proposal was dropped.",
                        harvest.tasks.size(), flags.order.count,
                        (flags.order.out / "synth.jsonl").string()));
  return ExitCode::kAnswerIsNo;
}

}  // namespace

Subcommand add_synth(CLI::App& app) {
  auto flags = std::make_shared<SynthFlags>();
  synth::Order& order = flags->order;
  CLI::App* command = app.add_subcommand("synth", "Write new op files to train a model on");
  command->add_option("--count", order.count, "How many tasks to keep")
      ->type_name("N")
      ->check(CLI::Range(1, 99999).description(""))
      ->required();
  command->add_option("--out", order.out, "A new folder for them")->type_name("DIR")->required();
  command->add_option("--seed", flags->seed, "Of the generator (default: 0)")->type_name("N");
  command->add_option("--exclude", order.exclude, "Drop tasks with the operators of these ops")
      ->type_name("FILE|DIR");
  command->add_option("--dtype", order.terms.dtype, "Of every tensor (default: float32)")
      ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
  command->add_option("--min-ms", order.terms.min_ms, "Least time in eager mode (default: 1)")
      ->type_name("MS")
      ->check(positive_number());
  command->add_option("--max-ms", order.terms.max_ms, "Most time in eager mode (default: 100)")
      ->type_name("MS")
      ->check(positive_number());
  command
      ->add_option("--baseline", flags->baseline,
                   "With `eager`, a task need not run under torch.compile (default: both)")
      ->check(CLI::IsMember({"eager", "both"}));
  command->add_flag("--no-run", flags->no_run, "Only trace tasks, and drop duplicates: no device");
  command->add_option("--jobs", order.jobs, "Tasks tried at once, each in a PyTorch (default: 1)")
      ->type_name("N")
      ->check(CLI::Range(1, 256).description(""));
  add_json_flag(*command, flags->json);
  add_model_flags(*command, flags->model);
  add_machine_flags(*command, flags->machine);
  command->footer(
      "Examples:\n"
      "  hawkeye synth --count 200 --out tasks --jobs 8 --exclude KernelBench/KernelBench\n"
      "  hawkeye synth --count 50 --out tasks --model anthropic/NAME");
  return {command, [flags] { return run_synth(*flags); }};
}

}  // namespace hawkeye::cli
