// The counters library for the host, on perf events.
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

#include "counters.h"

namespace {

struct Event {
  const char* name;
  uint64_t config;
  int fd = -1;
};

Event events[] = {{"cycles", PERF_COUNT_HW_CPU_CYCLES},
                  {"instructions", PERF_COUNT_HW_INSTRUCTIONS},
                  {"cache-references", PERF_COUNT_HW_CACHE_REFERENCES},
                  {"cache-misses", PERF_COUNT_HW_CACHE_MISSES},
                  {"branches", PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
                  {"branch-misses", PERF_COUNT_HW_BRANCH_MISSES}};

void control_all(unsigned long request) {
  for (const Event& event : events) {
    if (event.fd >= 0) ioctl(event.fd, request, 0);
  }
}

}  // namespace

const char* hk_counters_prepare(const char* const* names, int count) {
  bool opened = false;
  bool denied = false;
  for (Event& event : events) {
    for (int i = 0; i < count && event.fd < 0; ++i) {
      if (std::strcmp(names[i], event.name) != 0) continue;
      perf_event_attr attributes{};
      attributes.size = sizeof attributes;
      attributes.type = PERF_TYPE_HARDWARE;
      attributes.config = event.config;
      attributes.disabled = 1;
      attributes.inherit = 1;  // Opened before the kernel starts its threads, so they count too.
      attributes.exclude_kernel = 1;
      attributes.exclude_hv = 1;
      event.fd = static_cast<int>(syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0));
      opened = opened || event.fd >= 0;
      denied = denied || (event.fd < 0 && (errno == EACCES || errno == EPERM));
    }
  }
  if (opened) return nullptr;
  return denied ? "perf events are denied; `sysctl kernel.perf_event_paranoid=2` allows them"
                : "this CPU offers no perf events, as is usual in a virtual machine";
}

const char* hk_counters_collect(const CounterCallbacks* callbacks) {
  callbacks->chill(callbacks->context);
  control_all(PERF_EVENT_IOC_ENABLE);
  callbacks->call(callbacks->context);
  control_all(PERF_EVENT_IOC_DISABLE);
  for (const Event& event : events) {
    uint64_t value = 0;
    if (event.fd < 0 || read(event.fd, &value, sizeof value) != sizeof value) continue;
    callbacks->report(callbacks->context, 0, "hawkeye_run", event.name, static_cast<double>(value));
  }
  return nullptr;
}
