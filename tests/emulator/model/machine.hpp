// The emulated chip: one cluster at a time, with a fiber for each thread.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "emulated_device.h"

namespace emulator {

/// Ends the process with the reason, and the thread that was running.
[[noreturn]] void fail(const std::string& reason);

inline void require(bool holds, const char* reason) {
  if (!holds) fail(reason);
}

using Action = std::function<void()>;

struct Mbarrier {
  int64_t count, pending, bytes = 0;
  uint32_t phase = 0;
};

struct Block {
  static constexpr uint32_t kTmemLanes = 128, kTmemColumns = 512;

  dim3 index;
  std::vector<unsigned char> storage;
  unsigned char* shared = nullptr;  ///< In `storage`, aligned to 1,024 bytes.
  std::map<uint32_t, Mbarrier> mbarriers;
  std::map<uint32_t, unsigned> named_arrivals;  ///< On each named barrier, over all its phases.
  std::vector<uint32_t> tmem;
  uint32_t tmem_columns = 0;  ///< Allocated.
  unsigned live = 0, arrived = 0, barriers_passed = 0;
  bool refused_cancel = false;
};

struct Thread {
  dim3 index;
  unsigned rank, flat;  ///< Its block in the cluster, and its place in that block.
  unsigned cluster_arrivals = 0;
  /// Copies that finish only when the thread waits for them: closed groups, then the open one.
  std::deque<std::vector<Action>> copies;
  std::vector<Action> open_copies;
  std::deque<std::vector<Action>> products;  ///< The same, for wgmma.
  std::vector<Action> open_products;
};

struct Cluster {
  Grid grid;
  std::vector<Block> blocks;
  unsigned arrivals = 0;
  std::vector<Action> unordered;  ///< Background work that may finish in any order.
  std::deque<Action> in_order;    ///< The tensor cores' queue.
};

Cluster& cluster();
Thread& thread();
inline Block& block() { return cluster().blocks[thread().rank]; }

/// `what` names the wait, should it never end.
void wait_until(const char* what, const std::function<bool()>& ready);

/// With eager background work, pauses the thread until nothing else can move: after a signal, this
/// shows whether it was given too early.
void give_way();

/// Finishes all but the thread's last `pending` groups of copies.
void finish_copies(size_t pending);

/// Takes a block that has not started, and returns its blockIdx.x; or refuses, with -1.
int cancel_block();

/// One statement of inline assembly, with its operands in the order of its text.
struct Instruction {
  std::string_view opcode;
  const char* text;
  std::vector<Operand*> operands;

  bool has(std::string_view part) const { return opcode.find(part) != std::string_view::npos; }
  uint64_t operator[](size_t i) const { return operands.at(i)->value; }
  void set(size_t i, uint64_t value) const;
};

/// Makes `handler` serve the opcodes that start with `prefix`. The longest prefix wins.
using Handlers = std::map<std::string, void (*)(const Instruction&), std::less<>>;
bool add_handlers(Handlers handlers);

float bf16_value(uint16_t code);
uint16_t bf16_code(float value);
float f16_value(uint16_t code);
float e4m3_value(uint8_t code);
float e2m1_value(uint8_t code);
float e8m0_value(uint8_t code);

}  // namespace emulator
