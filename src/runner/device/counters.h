// The counters library: a target's hardware counters, read in the runner. It is apart from the
// device library because it may not build, and must not meet PyTorch's copy of the profiler.
#ifndef HAWKEYE_COUNTERS_H
#define HAWKEYE_COUNTERS_H

extern "C" {

struct CounterCallbacks {
  void* context;
  void (*chill)(void* context);  // Empties the caches.
  void (*call)(void* context);   // Makes one call and waits for it.
  void (*report)(void* context, int launch, const char* kernel, const char* counter, double value);
};

// Both return null, or what went wrong and how to mend it.

// The slow set-up, which needs no kernel. Names that the chip does not have are left out.
const char* hk_counters_prepare(const char* const* names, int count);

// Repeats the call as often as the counters need.
const char* hk_counters_collect(const CounterCallbacks* callbacks);
}

#endif
