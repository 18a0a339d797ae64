#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "support/error.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "target/vendors.hpp"

namespace hawkeye {
namespace {

using Words = std::vector<std::string>;

// "    1139:\tvfmadd231ps %zmm1,%zmm2,%zmm0"
Instruction parse_objdump_line(const std::string& line) {
  if (line.ends_with(">:")) return {.text = line.substr(line.find('<'))};
  const size_t tab = line.find(":\t");
  if (tab == std::string::npos) return {};
  const std::string text = trim(line.substr(tab + 2));
  std::string mnemonic = text.substr(0, text.find_first_of(" \t"));
  for (const char* vector : {"zmm", "ymm", "xmm", ".4s"}) {
    if (!contains(text, vector)) continue;
    mnemonic += vector[0] == '.' ? vector : std::string(".") + vector;
    break;
  }
  return {.mnemonic = mnemonic, .text = text};
}

std::string cpuinfo_field(std::string_view name) {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with(name)) return trim(line.substr(line.find(':') + 1));
  }
  return {};
}

size_t usable_memory_bytes() {
  size_t container_limit = 0;
  std::ifstream("/sys/fs/cgroup/memory.max") >> container_limit;
  return container_limit == 0 ? physical_memory_bytes()
                              : std::min(container_limit, physical_memory_bytes());
}

class CpuTarget : public Target {
 public:
  fs::path compiler() const override {
    const std::string name = environment_variable("HAWKEYE_CXX").value_or("c++");
    if (const auto found = find_program(name)) return *found;
    throw machine_lacks(
        "the C++ compiler '{}' was not found. Install one (apt install g++), or name it in "
        "HAWKEYE_CXX.",
        name);
  }

  Words kernel_command(const Architecture& architecture, const std::string& source,
                       const std::string& output, Libraries) const override {
    return shared_library(source, output) + architecture.flags + Words{"-fmax-errors=20"};
  }

  Words device_library_command(const Architecture&, const fs::path& folder,
                               const std::string& output) const override {
    return shared_library(folder / "cpu.cpp", output) + Words{"-march=native"};
  }

  Words counters_library_command(const Architecture& /*architecture*/, const fs::path& folder,
                                 const std::string& output) const override {
    return shared_library(folder / "perf_counters.cpp", output);
  }

  MachineCode disassemble(const fs::path& library, const std::string&) const override {
    const auto objdump = find_program("objdump");
    if (!objdump) return {};
    const auto dumped =
        run_command({{*objdump, "-d", "-C", "-j", ".text", "--no-show-raw-insn", library}},
                    kDisassemblySeconds, kDisassemblyBytes);
    return count_instructions("host", dumped.output, parse_objdump_line);
  }

  std::vector<fs::path> prefixes() const override {
    return {compiler().parent_path().parent_path(),
            fs::canonical(compiler()).parent_path().parent_path()};
  }

  std::vector<Device> devices() const override { return {host_cpu()}; }

  Words disturbances(const Device& device, int) const override {
    // The fourth field of loadavg counts the threads that could run now, this one included.
    std::ifstream load("/proc/loadavg");
    double last_minute = 0;
    double longer = 0;
    int runnable = 0;
    load >> last_minute >> longer >> longer >> runnable;
    const long cores = std::max<long>(device.units, ::sysconf(_SC_NPROCESSORS_ONLN));
    if (runnable <= cores + 1 || last_minute <= static_cast<double>(cores)) return {};
    return {"Other programs are keeping the CPU busy, so times are noisy."};
  }

 private:
  Words shared_library(const std::string& source, const std::string& output) const {
    return {compiler(),        "-std=c++20", "-O3",   "-ffp-contract=fast",
            "-fno-math-errno", "-fopenmp",   "-fPIC", "-shared",
            "-Wl,-z,defs",     source,       "-o",    output};
  }
};

}  // namespace

std::unique_ptr<Target> make_cpu_target() { return std::make_unique<CpuTarget>(); }

Device host_cpu() {
  const std::string name = cpuinfo_field("model name");
  // The features stand in for an identity: they decide what -march=native code may run here.
  return {.target = "cpu",
          .architecture = "cpu",
          .name = name.empty() ? "CPU" : name,
          .uuid = "cpu-" +
                  sha256(name + cpuinfo_field("flags") + cpuinfo_field("Features")).substr(0, 12),
          .units = core_count(),
          .memory_bytes = usable_memory_bytes(),
          .cache_bytes = static_cast<size_t>(std::max(0L, ::sysconf(_SC_LEVEL3_CACHE_SIZE)))};
}

}  // namespace hawkeye
