#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "runner/device/device.h"
#include "support/shared_library.hpp"

namespace hawkeye {

/// Throws what a device library's function returned, unless that is null.
inline void require_success(const char* error) {
  if (error != nullptr) throw std::runtime_error(error);
}

/// The functions of device/device.h, from the library that the target's compiler built.
struct DeviceLibrary {
  DeviceLibrary(const std::string& file, int device) : library(file) {
    if (!library) throw std::runtime_error(library.error());
    require_success(HAWKEYE_FIND(library, hk_open)(device));
    stream = HAWKEYE_FIND(library, hk_stream)();
  }

  using Allocation = std::unique_ptr<char, decltype(&hk_release)>;

  Allocation allocate(size_t bytes) const {
    char* data = nullptr;
    if (const char* error = HAWKEYE_FIND(library, hk_allocate)(bytes, &data)) {
      throw std::runtime_error("cannot allocate " + std::to_string(bytes) + " bytes: " + error);
    }
    return {data, HAWKEYE_FIND(library, hk_release)};
  }

  SharedLibrary library;
  void* stream = nullptr;
  decltype(&hk_copy) copy = HAWKEYE_FIND(library, hk_copy);
  decltype(&hk_fill) fill = HAWKEYE_FIND(library, hk_fill);
  decltype(&hk_attach) attach = HAWKEYE_FIND(library, hk_attach);
  decltype(&hk_evict) evict = HAWKEYE_FIND(library, hk_evict);
  decltype(&hk_start_clock) start_clock = HAWKEYE_FIND(library, hk_start_clock);
  decltype(&hk_stop_clock) stop_clock = HAWKEYE_FIND(library, hk_stop_clock);
};

}  // namespace hawkeye
