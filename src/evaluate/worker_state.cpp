#include "evaluate/worker_state.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"
#include "target/peaks.hpp"

namespace hawkeye {
namespace {

constexpr int kMostEvaluations = 12;

const Architecture& default_architecture(const WorkerOptions& options) {
  const auto gpus = find_gpus();
  if (gpus.empty()) return find_architecture(options.architectures, "cpu");
  const Device& gpu = gpus[std::min<size_t>(options.device, gpus.size() - 1)];
  const auto known =
      std::ranges::find(options.architectures, gpu.architecture, &Architecture::name);
  if (known != options.architectures.end()) return *known;
  throw machine_lacks(
      "the {} is {}, which hawkeye does not know. Describe it with `hawkeye taxonomy new-arch {}`, "
      "or use --arch cpu.",
      gpu.name, gpu.architecture, gpu.architecture);
}

Machine survey_machine(const WorkerOptions& options) {
  Machine machine{.architecture = options.arch.empty()
                                      ? default_architecture(options)
                                      : find_architecture(options.architectures, options.arch),
                  .cores = core_count()};
  const Architecture& architecture = machine.architecture;
  for (const auto& device : make_target(architecture.target)->devices()) {
    const bool native = device.architecture == architecture.name || architecture.target == "cpu";
    const bool stands_in = std::ranges::count(architecture.runs_on, device.architecture) > 0;
    if ((device.index == options.device || architecture.target == "cpu") && (native || stands_in)) {
      machine.device = device;
      machine.stand_in = !native;
    }
  }
  return machine;
}

}  // namespace

HAWKEYE_DEFINE_JSON(OpHandle, key, request, baseline_files)

WorkerState::WorkerState(const WorkerOptions& options)
    : python_(options.python),
      machine_(survey_machine(options)),
      toolchain_(machine_),
      // In the cache, since a runner loads its kernel from here and /tmp may forbid that.
      scratch_(cache_folder() / "scratch"),
      arena_(::memfd_create("hawkeye-arena", MFD_CLOEXEC)),
      compile_slots_(machine_.cores),
      evaluation_slots_(std::min(machine_.cores + 1, kMostEvaluations)) {}

void WorkerState::require_device() const {
  if (!machine_.device) {
    std::vector<std::string> found;
    for (const auto& gpu : find_gpus())
      found.push_back(fmt::format("device {} is {}, {}", gpu.index, gpu.name, gpu.architecture));
    throw machine_lacks(
        "this machine has no {} ({}) device to run on: {}. Use --emulate to check a kernel's "
        "results on the CPU, or --compile-only to check that it builds; "
        "choose what is here with --arch and --device (cpu always works); or run where there is "
        "one.",
        machine_.architecture.name, machine_.architecture.chip,
        found.empty() ? "no GPU was found" : join(found, "; "));
  }
  if (machine_.device->exclusive) {
    throw machine_lacks(
        "the {} admits one process at a time, and hawkeye needs two: one for PyTorch and one for "
        "the kernel. "
        "Ask for the default compute mode (nvidia-smi -c DEFAULT), or choose another GPU with "
        "--device.",
        machine_.device->name);
  }
  target().compiler();
}

void WorkerState::require_executor(const OpRequest& op) const {
  if (!op.emulate) {
    require_device();
    return;
  }
  const Architecture& architecture = machine_.architecture;
  if (on_host())
    throw bad_input("--emulate needs a GPU's architecture. Name one, as in --arch sm_100.");
  if (architecture.limits.units <= 0 || architecture.limits.shared_bytes == 0) {
    throw bad_input(
        R"(--emulate needs the chip's sizes. Add "limits": {{"units": N, "shared_bytes": N}} to taxonomy/{}.json.)",
        architecture.name);
  }
  target().compiler();
}

std::shared_lock<std::shared_mutex> WorkerState::share_host() {
  return on_host() ? std::shared_lock(host_mutex_) : std::shared_lock<std::shared_mutex>();
}

Build WorkerState::compile(const std::string& source, Libraries libraries, Probe probe) {
  const Slot slot(compile_slots_);
  const auto sharing = share_host();
  return toolchain_.compile(source, libraries, probe);
}

Build WorkerState::compile_for_emulator(const std::string& source, Libraries libraries) {
  const Slot slot(compile_slots_);
  return toolchain_.for_emulator(toolchain_.compile(source, libraries));
}

MachineCode WorkerState::machine_code(const Build& build) {
  const auto sharing = share_host();
  return toolchain_.machine_code(build);
}

std::shared_ptr<RunnerProcess> WorkerState::start_runner(RunnerOptions options) {
  options.device = machine_.device ? machine_.device->index : 0;
  options.arena = arena_.get();
  options.scratch_parent = scratch_.path();
  auto runner = std::make_unique<RunnerProcess>(toolchain_, options);
  ++runners_;
  return {runner.release(), [this](RunnerProcess* finished) {
            delete finished;
            --runners_;
          }};
}

std::vector<std::string> WorkerState::disturbances() const {
  return target().disturbances(*machine_.device, runners_ + 1);
}

void WorkerState::start_oracle() {
  if (oracle_ && oracle_->alive()) return;
  open_ops_.clear();
  connected_.reset();
  oracle_ = std::make_unique<Oracle>(find_python(python_), arena_.get(), on_host());
}

void WorkerState::connect_oracle() {
  start_oracle();
  if (connected_) return;
  // Built while PyTorch loads.
  const fs::path library = toolchain_.runtime().device;
  oracle_->ask("connect", {{"library", library}, {"device", *machine_.device}});
  connected_ = Executor::kDevice;
  // In /tmp whatever TMPDIR says, so that all users of the machine meet at one file.
  device_lock_.emplace(environment_variable("HAWKEYE_DEVICE_LOCK")
                           .value_or("/tmp/hawkeye-" + machine_.device->uuid + ".lock"));
}

/// Under the emulator the op's own results come from the CPU.
void WorkerState::connect_oracle_to_host() {
  start_oracle();
  if (connected_) return;
  // Both are built while PyTorch loads.
  toolchain_.emulator();
  const Machine host{.architecture = {.name = "cpu", .target = "cpu"}};
  oracle_->ask("connect", {{"library", Toolchain(host).runtime().device}, {"device", host_cpu()}});
  connected_ = Executor::kEmulator;
}

void WorkerState::find_peaks() {
  if (const auto listed = listed_peaks(machine_.architecture, machine_.device->name)) {
    peaks_ = *listed;
    return;
  }
  // A busy machine measures low, so the best rates ever seen are kept.
  Json measured = oracle_->ask("peaks");
  const fs::path file = cache_folder() / "peaks" /
                        fmt::format("{}-{}.json", machine_.device->uuid, machine_.device->units);
  const Json earlier = Json::parse(fs::exists(file) ? read_file(file) : "", nullptr, false);
  for (const auto& [name, rate] : measured.items()) {
    if (earlier.contains(name) && earlier[name].is_number()) rate = std::max(rate, earlier[name]);
  }
  write_file(file, to_text(measured));
  peaks_ = {.card = "measured",
            .terabytes_per_second = measured.at("bytes_per_second").get<double>() / 1e12};
  if (const double flops = measured.at("flops_per_second"); flops > 0)
    peaks_.tflops["float32"] = flops / 1e12;
}

Json WorkerState::ask_oracle(const std::string& action, Json arguments) {
  const std::scoped_lock lock(oracle_mutex_);
  start_oracle();
  if (arguments.contains("op")) arguments["op"]["arch"] = machine_.architecture.name;
  return oracle_->ask(action, std::move(arguments));
}

void WorkerState::close(const std::string& key) {
  const std::scoped_lock lock(oracle_mutex_);
  if (open_ops_.erase(key) > 0 && oracle_->alive()) oracle_->ask("close", {{"key", key}});
}

WorkerState::Turn::Turn(WorkerState& worker, const OpHandle& op, const Progress& progress)
    : worker_(worker), key_(op.key), oracle_lock_(worker.oracle_mutex_) {
  const bool emulated = op.request.emulate;
  if (worker.connected_ && worker.connected_ != executor_of(op.request)) worker.oracle_.reset();
  if (!worker.connected_)
    progress(emulated ? "starting PyTorch and the emulator" : "starting PyTorch");
  emulated ? worker.connect_oracle_to_host() : worker.connect_oracle();
  const bool is_open = worker.open_ops_.contains(key_);
  if (!is_open) {
    progress("loading the op");
    Json request = op.request;
    request["arch"] = worker.machine_.architecture.name;
    worker.oracle_->ask("plan", {{"op", request}, {"against", op.baseline_files}});
  }
  if (!emulated) take_device(progress);
  if (!is_open) {
    progress("calibrating tolerances");
    worker.open_ops_.emplace(key_, worker.oracle_->ask("open", {{"key", key_}}).get<OpInfo>());
  }
}

void WorkerState::Turn::take_device(const Progress& progress) {
  if (worker_.on_host()) host_lock_ = std::unique_lock(worker_.host_mutex_);
  device_lock_ = std::unique_lock(*worker_.device_lock_, std::try_to_lock);
  if (!device_lock_) {
    progress("waiting for another hawkeye to finish with the device");
    device_lock_.lock();
  }
  if (worker_.peaks_.card.empty()) worker_.find_peaks();
}

Json WorkerState::Turn::prepare_baselines(size_t shape) {
  if (!worker_.on_host() && session().ask("plan_precompile", {{"shape", shape}}).at("due")) {
    device_lock_.unlock();
    session().ask("precompile");
    device_lock_.lock();
  }
  return session().ask("baselines", {{"shape", shape}});
}

}  // namespace hawkeye
