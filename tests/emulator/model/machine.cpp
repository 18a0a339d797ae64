#include "machine.hpp"

#include <setjmp.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <set>

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t kStackBytes = 512 * 1024;  // std::regex recurses on each character of a wgmma.

struct Fiber {
  Thread thread;
  jmp_buf place;
  bool started = false, done = false;
  unsigned gathers = 0;
  const char* waiting_for = "";
  const std::function<bool()>* ready = nullptr;
};

struct Warp {
  unsigned arrivals = 0;
  alignas(16) std::array<unsigned char, 64 * kLaneBytes> values[2];
};

Cluster the_cluster;
std::vector<Fiber> fibers;
std::vector<Warp> warps;
std::vector<std::unique_ptr<char[]>> stacks;
Fiber* current;
jmp_buf scheduler;
Action thread_body;
unsigned next_block, block_count, cancellations, standstills;
std::mt19937 chance;
bool eager_background;

void fiber_main() {
  thread_body();
  require(thread().copies.empty() && thread().open_copies.empty(), "a thread ended during a copy");
  current->done = true;
  --block().live;
  _longjmp(scheduler, 1);
}

// swapcontext makes a system call, so it only starts a fiber.
[[gnu::noinline]] void resume(Fiber& fiber) {
  current = &fiber;
  threadIdx = fiber.thread.index;
  blockIdx = block().index;
  if (_setjmp(scheduler)) return;
  if (fiber.started) _longjmp(fiber.place, 1);
  fiber.started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[&fiber - fibers.data()].get(), 0, kStackBytes};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

// A warp runs until it is blocked, so warps drift as far apart as their barriers allow.
bool run_warp(size_t warp) {
  const unsigned lanes = the_cluster.grid.lanes;
  bool ran = false;
  for (bool moved = true; moved; ran |= moved) {
    moved = false;
    for (size_t i = warp * lanes; i < (warp + 1) * lanes; ++i) {
      if (fibers[i].done || (fibers[i].ready && !(*fibers[i].ready)())) continue;
      resume(fibers[i]);
      moved = true;
    }
  }
  return ran;
}

bool finish_one_background_action() {
  auto& [grid, blocks, arrivals, unordered, in_order] = the_cluster;
  Action action;
  if (!in_order.empty() && (unordered.empty() || chance() % 2)) {
    action = std::move(in_order.front());
    in_order.pop_front();
  } else if (!unordered.empty()) {
    std::swap(unordered[chance() % unordered.size()], unordered.back());
    action = std::move(unordered.back());
    unordered.pop_back();
  } else {
    return false;
  }
  action();
  return true;
}

void start_cluster(const Grid& grid) {
  const unsigned threads = grid.threads.x * grid.threads.y * grid.threads.z;
  const auto unflatten = [](unsigned i, dim3 size) {
    return dim3(i % size.x, i / size.x % size.y, i / size.x / size.y);
  };
  the_cluster = {grid, std::vector<Block>(grid.cluster)};
  fibers.assign(grid.cluster * threads, {});
  warps.assign(fibers.size() / grid.lanes, {});
  while (stacks.size() < fibers.size()) stacks.emplace_back(new char[kStackBytes]);
  for (unsigned rank = 0; rank < grid.cluster; ++rank) {
    Block& each = the_cluster.blocks[rank];
    each.index = unflatten(next_block++, grid.blocks);
    each.live = threads;
    each.storage.assign(grid.shared_bytes + 1024, 0xff);
    each.shared = each.storage.data() + -reinterpret_cast<uintptr_t>(each.storage.data()) % 1024;
    for (unsigned i = 0; i < threads; ++i) {
      fibers[rank * threads + i].thread = {unflatten(i, grid.threads), rank, i};
    }
  }
  cancellations = 0;
}

void run_cluster() {
  std::vector<size_t> order(warps.size());
  std::iota(order.begin(), order.end(), 0);
  while (!std::ranges::all_of(fibers, &Fiber::done)) {
    std::ranges::shuffle(order, chance);
    const bool ran = std::ranges::any_of(order, run_warp);
    while (ran && eager_background && finish_one_background_action()) continue;
    if (ran || finish_one_background_action()) continue;
    ++standstills;
    if (std::ranges::any_of(order, run_warp)) continue;
    std::set<std::string> waits;
    for (const Fiber& fiber : fibers) {
      if (fiber.done) continue;
      waits.insert("\n  warp " + std::to_string(fiber.thread.flat / the_cluster.grid.lanes) +
                   " of block " + std::to_string(fiber.thread.rank) + ": " + fiber.waiting_for);
    }
    fail(std::accumulate(waits.begin(), waits.end(), std::string("deadlock")));
  }
  require(the_cluster.unordered.empty() && the_cluster.in_order.empty(),
          "a block ended with work in flight");
  for (const Block& each : the_cluster.blocks) {
    require(each.tmem_columns == 0, "a block ended without freeing tensor memory");
  }
}

}  // namespace

/// With an odd seed background work finishes at once, and with an even one as late as it can.
extern "C" void emulator_seed(unsigned seed) {
  chance.seed(seed);
  eager_background = seed % 2;
}

void fail(const std::string& reason) {
  std::fprintf(stderr, "emulator, in block (%u, %u), thread %u: %s\n", blockIdx.x, blockIdx.y,
               threadIdx.x, reason.c_str());
  _exit(1);
}

Cluster& cluster() { return the_cluster; }
Thread& thread() { return current->thread; }
unsigned lane() { return thread().flat % the_cluster.grid.lanes; }

void run(const Grid& grid, void (*body)(const void*), const void* context) {
  const unsigned threads = grid.threads.x * grid.threads.y * grid.threads.z;
  block_count = grid.blocks.x * grid.blocks.y * grid.blocks.z;
  require(block_count > 0 && grid.blocks.x % grid.cluster == 0, "invalid grid");
  require(threads > 0 && threads <= 1024 && threads % grid.lanes == 0, "invalid block");
  require(grid.shared_bytes <= 227 * 1024, "too much shared memory");
  gridDim = grid.blocks;
  blockDim = grid.threads;
  thread_body = [=] { body(context); };
  for (next_block = 0; next_block < block_count;) {
    start_cluster(grid);
    run_cluster();
  }
}

void wait_until(const char* what, const std::function<bool()>& ready) {
  if (ready()) return;
  current->waiting_for = what;
  current->ready = &ready;
  if (!_setjmp(current->place)) _longjmp(scheduler, 1);
  current->ready = nullptr;
}

void give_way() {
  if (eager_background)
    wait_until("its turn", [seen = standstills] { return standstills != seen; });
}

const unsigned char* gather(const void* value, size_t bytes) {
  const unsigned lanes = the_cluster.grid.lanes, round = ++current->gathers;
  Warp& warp = warps[(current - fibers.data()) / lanes];
  unsigned char* values = warp.values[round % 2].data();
  std::memcpy(values + lane() * kLaneBytes, value, bytes);
  ++warp.arrivals;
  wait_until("the rest of its lanes",
             [&warp, all = round * lanes] { return warp.arrivals >= all; });
  return values;
}

void sync_block() {
  Block& own = block();
  ++own.arrived;
  wait_until("the block's barrier", [&own, passed = own.barriers_passed] {
    if (own.barriers_passed == passed && own.arrived == own.live) {
      own.arrived = 0;
      ++own.barriers_passed;
    }
    return own.barriers_passed != passed;
  });
}

void finish_copies(size_t pending) {
  for (auto& groups = thread().copies; groups.size() > pending; groups.pop_front()) {
    for (const Action& copy : groups.front()) copy();
  }
}

int cancel_block() {
  constexpr unsigned kMost = 4;  // So that later blocks start too.
  return next_block < block_count && ++cancellations <= kMost ? static_cast<int>(next_block++) : -1;
}

}  // namespace emulator
