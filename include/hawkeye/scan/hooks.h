// The scan family's contract. Each head has a state S[key, value], and at each step t
//
//   S = exp(log_decay) S,   S += k w^T,   out = scale S^T q,
//
// where w is v, or with a `strength` the delta rule's strength (v - S^T k).
//
//   #include <hawkeye/scan/scan.h>
//   using namespace hawkeye::families;
//
//   struct Retention {
//     const float* gates;
//     HAWKEYE_HOOK float log_decay(scan::At at) const { return read(gates + at.place); }
//   };
//
//   size_t bytes = scan::workspace<Retention>(problem);
//   int status = scan::run(Retention{gates}, problem, call, workspace);
//
// Members are trivially copyable. Each hook is optional, and `at` is always in bounds.
//
// float log_decay(At at)   In nats. It may be -inf, which forgets everything.
// float strength(At at)    Times |k|^2, it is between 0 and 2, as the rule needs to be stable.
// float key_log_decay(At at, int key)
//                          In place of both, a log_decay for each key's row of the state.
// float query_feature(float x), float key_feature(float x)
//                          Replace each element of q, or of k, and are rounded to BF16. They are
//                          finite at 0.
#ifndef HAWKEYE_SCAN_HOOKS_H
#define HAWKEYE_SCAN_HOOKS_H

#include <hawkeye/hooks/element.h>

namespace hawkeye::families::scan {

struct At {
  int batch, step, head;
  int64_t place;  ///< In a dense [batch, step, head].
};

/// An op may derive from it.
struct Hooks {};

/// Choices that change only the speed, and the last bits.
struct Tuning {
  /// Whether the two blocks of a head of 128 share one read of q and k.
  bool multicast = true;
  /// Where heads are few, time is cut into segments. If the chip has room for only two, the first
  /// takes this share, since the second must summarize it before it starts. 100 makes no cut.
  int first_percent = 100;
  /// Under the delta rule, in place of that cut in two: whether a third block works for a head of
  /// 128.
  bool helped = true;
  /// Whether a second pass finds the last state, to FP32's limits. Otherwise it is as exact as the
  /// outputs. Set it only for calls that want that state.
  bool exact_state = false;
};

constexpr Tuning with_exact_state(Tuning tuning) {
  tuning.exact_state = true;
  return tuning;
}

struct Problem {
  int64_t batch, steps, heads;
  int64_t size;  ///< Of a head's keys and of its values: 64 or 128.
  float scale;
  const bf16 *q, *k, *v;  ///< Dense [batch, step, head, size], aligned to 16 bytes.
  bf16* out;              ///< The same.
  /// Dense [batch, head, key, value]. Null stands for zeros, and for a state that is not wanted.
  const float* first_state = nullptr;
  float* last_state = nullptr;
};

template <typename H>
concept HasDecay = requires { &H::log_decay; };
template <typename H>
concept HasStrength = requires { &H::strength; };
template <typename H>
concept HasKeyDecay = requires { &H::key_log_decay; };
template <typename H>
concept HasQueryFeature = requires { &H::query_feature; };
template <typename H>
concept HasKeyFeature = requires { &H::key_feature; };

}  // namespace hawkeye::families::scan

#endif
