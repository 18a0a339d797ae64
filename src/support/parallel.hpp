#pragma once

#include <cstddef>
#include <functional>

namespace hawkeye {

/// Calls `work(0)` to `work(count - 1)` on up to `threads` threads. After an exception no further
/// item starts, and the exception is rethrown when the running ones have ended.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace hawkeye
