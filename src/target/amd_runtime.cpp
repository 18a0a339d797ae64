#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstring>

#include "support/environment.hpp"
#include "support/shared_library.hpp"
#include "target/device.hpp"

namespace hawkeye {
namespace {

/// hipDeviceProp_tR0600, whose layout every runtime since ROCm 6.0 keeps. It is read by offset,
/// because hawkeye builds without ROCm's headers.
struct HipProperties {
  static constexpr size_t kName = 0, kUuid = 256, kMemory = 288, kSharedPerBlock = 296,
                          kComputeUnits = 388, kL2Bytes = 616, kArchitecture = 1160;

  alignas(8) std::array<char, 1472> bytes{};

  template <typename T>
  T at(size_t offset) const {
    T value;
    std::memcpy(&value, &bytes.at(offset), sizeof(value));
    return value;
  }

  std::string text(size_t offset) const {
    return {&bytes.at(offset), ::strnlen(&bytes.at(offset), 256)};
  }
};

SharedLibrary load_hip_runtime() {
  const std::string rocm = environment_variable("ROCM_PATH").value_or("/opt/rocm");
  for (const std::string& folder : {rocm + "/lib/", std::string()}) {
    for (const char* version : {"", ".7", ".6"}) {
      if (SharedLibrary library(folder + "libamdhip64.so" + version); library) return library;
    }
  }
  return {};
}

}  // namespace

std::vector<Device> amd_gpus() {
  const SharedLibrary runtime = load_hip_runtime();
  auto* const get_count = runtime.find<int(int*)>("hipGetDeviceCount");
  auto* const get_properties = runtime.find<int(void*, int)>("hipGetDevicePropertiesR0600");
  int count = 0;
  if (get_count == nullptr || get_properties == nullptr || get_count(&count) != 0) return {};

  std::vector<Device> devices;
  for (int index = 0; index < count; ++index) {
    HipProperties properties;
    if (get_properties(properties.bytes.data(), index) != 0) continue;
    // Features follow the name, as in gfx950:sramecc+:xnack-.
    const std::string features = properties.text(HipProperties::kArchitecture);
    const std::string architecture = features.substr(0, features.find(':'));
    const std::string name = properties.text(HipProperties::kName);
    const auto uuid = properties.at<std::array<unsigned char, 16>>(HipProperties::kUuid);
    devices.push_back({
        .target = "hip",
        .architecture = architecture,
        .name = name.empty() ? "AMD " + architecture : name,
        .uuid = fmt::format("{:02x}", fmt::join(uuid, "")),
        .index = index,
        .units = properties.at<int>(HipProperties::kComputeUnits),
        .memory_bytes = properties.at<size_t>(HipProperties::kMemory),
        .cache_bytes = properties.at<unsigned>(HipProperties::kL2Bytes),
        .shared_bytes = properties.at<size_t>(HipProperties::kSharedPerBlock),
    });
  }
  return devices;
}

}  // namespace hawkeye
