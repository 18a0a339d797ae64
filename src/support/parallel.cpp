#include "support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace hawkeye {

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t item = next++; item < count; item = next++) work(item);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> running(std::min<size_t>(count, std::max(threads, 1)));
  for (auto& thread : running) thread = std::async(std::launch::async, drain);
  for (auto& thread : running) thread.get();
}

}  // namespace hawkeye
