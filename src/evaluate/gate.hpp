#pragma once

#include <algorithm>

namespace hawkeye {

/// One timed call, of a kernel or of a baseline.
struct CallTime {
  double device_us = 0;
  double host_us = 0;  ///< How long the host took to queue it.
  bool gate_timed_out = false;
};

/// Decides whether a contender's next call is queued behind the device library's gate, which
/// keeps the host's dispatch time off the clock. Kernels and baselines get the same treatment.
class Gate {
 public:
  /// How long the gate may hold the device; 0 for no gate. The first call has none, since loading
  /// its code waits for the device.
  double patience_us() const {
    return calls_ == 0 || synchronizes() ? 0 : std::clamp(4 * last_host_us_, 30e3, 500e3);
  }

  void observe(const CallTime& time) {
    if (patience_us() > 0) timeouts_in_a_row_ = time.gate_timed_out ? timeouts_in_a_row_ + 1 : 0;
    if (!time.gate_timed_out) last_host_us_ = time.host_us;
    ++calls_;
  }

  /// One timeout may be the host's hiccup; two are a call that waits for the device.
  bool synchronizes() const { return timeouts_in_a_row_ >= 2; }

 private:
  int calls_ = 0;
  int timeouts_in_a_row_ = 0;
  double last_host_us_ = 0;
};

}  // namespace hawkeye
