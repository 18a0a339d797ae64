#include "regions/trials.hpp"

#include <algorithm>
#include <mutex>
#include <set>

#include "evaluate/toolchain.hpp"
#include "generate/generate.hpp"
#include "library/pool.hpp"
#include "support/assets.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace hawkeye {

HAWKEYE_DEFINE_JSON(Region, name, source, ranges, backward)
HAWKEYE_DEFINE_JSON(RegionGradients, inputs, outputs, deterministic, equal)
HAWKEYE_DEFINE_JSON(RegionTrial, kernel, library, reason, time_us, baseline_us, gradients)

namespace {

constexpr const char* kTrialsFile = "trials.json";

/// Why the backend may not use a kernel with this verdict; empty if it may.
std::string objection(const Verdict& verdict) {
  if (!verdict.correct()) return one_line(verdict);
  if (!verdict.speedup) return "Inductor could not compile the region alone, so there is no ratio";
  if (verdict.shapes.front().prepare_us) return "it would hold a second copy of the weights";
  return "";
}

RegionGradients gradients_of(const Signature& signature, const Verdict& verdict) {
  const auto places = [](const std::vector<TensorInfo>& tensors) {
    std::vector<size_t> found;
    for (size_t place = 0; place < tensors.size(); ++place) {
      if (tensors[place].has_gradient) found.push_back(place);
    }
    return found;
  };
  return {places(signature.inputs), places(signature.outputs),
          verdict.deterministic.value_or(false), verdict.equal_gradients};
}

}  // namespace

RegionTrials::RegionTrials(Region region, OpRequest terms, const Machine& machine,
                           const std::string& software)
    : region_(std::move(region)), terms_(std::move(terms)), machine_(machine) {
  static const std::string code = assets_hash("include/") + assets_hash("src/");
  const Device& device = machine.device.value();
  // All cards of one model share their trials. A CPU's uuid names its features.
  const Json key = {region_,     terms_,       software,        code,          host_cpu().uuid,
                    device.name, device.units, HAWKEYE_VERSION, kChecksVersion};
  folder_ = cache_folder() / "kernels" / ("region-" + sha256(to_text(key)).substr(0, 32));
  terms_.path = folder_ / (region_.name + ".py");
  terms_.ranges = region_.ranges;
  terms_.backward = region_.backward;
  load();
}

void RegionTrials::load() {
  if (!fs::exists(folder_ / kTrialsFile)) return;
  const Json stored = Json::parse(read_file(folder_ / kTrialsFile), nullptr, false);
  if (!stored.is_object()) return;
  read_field(stored, "op", op_);
  read_field(stored, "refusal", refusal_);
  read_field(stored, "trials", trials_);
  std::erase_if(trials_, [&](const auto& entry) {
    return !entry.second.library.empty() && !fs::exists(folder_ / entry.second.library);
  });
  std::error_code read_only;
  fs::last_write_time(folder_, fs::file_time_type::clock::now(), read_only);
}

void RegionTrials::store() const {
  write_file(folder_ / kTrialsFile,
             to_text({{"op", op_}, {"refusal", refusal_}, {"trials", trials_}}));
}

std::vector<LibraryKernel> RegionTrials::untried() const {
  const OpInfo& op = op_.value();
  std::vector<LibraryKernel> kernels;
  std::set<std::string> offered;
  const auto offer = [&](LibraryKernel kernel) {
    const std::string hash = sha256(kernel.source);
    if (!kernel.source.empty() && !trials_.contains(hash) && offered.insert(hash).second)
      kernels.push_back(std::move(kernel));
  };
  const Generated generated = generate_kernel(op, machine_.architecture);
  offer({.name = "generated: " + generated.families, .source = generated.source});
  for (auto& kernel : shipped_kernels(machine_.architecture)) {
    if (kernel.may_serve(op)) offer(std::move(kernel));
  }
  // A captured region has this name at any of its sizes, where its graph's hash differs.
  for (auto& kernel : user_pool().nearest(machine_.architecture, op)) {
    if (kernel.has_same_graph || kernel.name.starts_with("pool/" + region_.name + '-'))
      offer(std::move(kernel));
  }
  return kernels;
}

bool RegionTrials::complete() const { return !refusal_.empty() || (op_ && untried().empty()); }

void RegionTrials::evaluate_kernels(const std::shared_ptr<Worker>& worker,
                                    const std::vector<LibraryKernel>& kernels) {
  if (kernels.empty()) return;
  const Toolchain toolchain(machine_);
  const auto build = [&](size_t i) {
    return toolchain.compile(kernels[i].source, Libraries::kForbidden).library;
  };
  // A GPU's kernels compile while the op opens and Inductor works. On the host that disturbs both.
  std::optional<Evaluator> evaluator;
  parallel_for(kernels.size() + 1, machine_.architecture.target == "cpu" ? 1 : machine_.cores,
               [&](size_t job) {
                 if (job == 0) {
                   evaluator.emplace(worker, terms_).time_baselines();
                 } else {
                   build(job - 1);
                 }
               });
  for (size_t i = 0; i < kernels.size(); ++i) {
    const RegionTrial holder = best();
    const Verdict verdict = evaluator.value().evaluate(
        {.source = kernels[i].source,
         .profile = false,
         .best_us = holder.library.empty() ? std::nullopt : std::optional(holder.time_us)});
    const std::string hash = sha256(kernels[i].source);
    RegionTrial trial{.kernel = kernels[i].name, .reason = objection(verdict)};
    if (trial.reason.empty() && verdict.checks_version < kChecksVersion)
      trial.reason = "another kernel is faster";
    if (trial.reason.empty()) {
      trial.time_us = verdict.time_us.value();
      trial.baseline_us = trial.time_us * verdict.speedup.value();
      if (region_.backward) trial.gradients = gradients_of(op_.value().shapes.front(), verdict);
      trial.library = hash.substr(0, 16) + ".so";
      write_file(folder_ / trial.library, read_file(build(i)));
    }
    trials_[hash] = trial;
  }
}

void RegionTrials::run(const std::shared_ptr<Worker>& worker) {
  // The ranks of one job all come here at once, and the first does the work.
  fs::create_directories(folder_);
  FileLock file(folder_ / "lock");
  const std::scoped_lock lock(file);
  load();
  if (complete()) return;
  write_file(terms_.path, region_.source);
  try {
    if (!op_) op_ = worker->inspect(terms_);
    evaluate_kernels(worker, untried());
  } catch (const Error& error) {
    if (error.code() != ExitCode::kBadInput) throw;
    refusal_ = fmt::format("it cannot be verified: {}", error.what());
  }
  store();
}

RegionTrial RegionTrials::best() const {
  if (!refusal_.empty()) return {.reason = refusal_};
  if (trials_.empty())
    return {.reason = generate_kernel(op_.value(), machine_.architecture).obstacle};
  RegionTrial trial = std::ranges::min_element(trials_, {}, [](const auto& entry) {
                        const RegionTrial& each = entry.second;
                        return std::tuple(each.library.empty(), each.time_us,
                                          !each.kernel.starts_with("generated"));
                      })->second;
  if (!trial.library.empty()) trial.library = folder_ / trial.library;
  return trial;
}

}  // namespace hawkeye
