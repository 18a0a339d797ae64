// An op of several launches, of any families. One function describes them and the buffers between
// them, and serves both entry points:
//
//   int plan(const hawkeye_call* call, Launches& launches) {
//     bf16* hidden = launches.buffer<bf16>(rows * width);
//     launches.add<kProductTuning>(Up{...}, product::Problem{..., .results = {hidden}});
//     launches.add<kRowsTuning>(Norm{.x = hidden, ...}, rows::Problem{rows, width});
//     return launches.status();
//   }
//   extern "C" size_t hawkeye_workspace(const hawkeye_call* call) { return measure(plan, call); }
//   extern "C" int hawkeye_run(const hawkeye_call* call) { return execute(plan, call); }
#ifndef HAWKEYE_HOOKS_LAUNCHES_H
#define HAWKEYE_HOOKS_LAUNCHES_H

#include <hawkeye/shapes.h>

#include <initializer_list>

namespace hawkeye::families {

using hawkeye::data;
using hawkeye::has_arity;

/// Whether a tensor has this type and exactly these sizes, which may be none.
inline bool matches(const hawkeye_tensor& tensor, hawkeye_dtype dtype,
                    std::initializer_list<int64_t> shape) {
  if (!is(tensor, dtype, static_cast<int>(shape.size()))) return false;
  const int64_t* actual = tensor.shape;
  for (const int64_t size : shape) {
    if (*actual++ != size) return false;
  }
  return true;
}

class Launches {
 public:
  /// Without a call, it only counts the workspace, and its buffers are null.
  explicit Launches(const hawkeye_call* call) : call_(call) {}

  template <typename T>
  T* buffer(int64_t count) {
    const uintptr_t start = call_ ? reinterpret_cast<uintptr_t>(call_->workspace) : 0;
    const size_t offset = bytes_ + (kAlignment - (start + bytes_) % kAlignment) % kAlignment;
    bytes_ = offset + count * sizeof(T);
    return call_ ? reinterpret_cast<T*>(static_cast<char*>(call_->workspace) + offset) : nullptr;
  }

  /// The problem's type picks the family. After a failure nothing more is launched.
  template <auto kTuning, typename Hooks>
  void add(const Hooks& hooks, const auto& problem) {
    void* own = buffer<char>(workspace<Hooks, kTuning>(problem));
    if (call_ && status_ == HAWKEYE_OK) status_ = run<kTuning>(hooks, problem, call_, own);
  }

  int status() const { return status_; }
  size_t bytes() const { return bytes_ == 0 ? 0 : bytes_ + kAlignment; }

 private:
  static constexpr size_t kAlignment = 256;

  const hawkeye_call* call_;
  size_t bytes_ = 0;
  int status_ = HAWKEYE_OK;
};

inline size_t measure(auto plan, const hawkeye_call* call) {
  Launches launches(nullptr);
  plan(call, launches);
  return launches.bytes();
}

inline int execute(auto plan, const hawkeye_call* call) {
  Launches launches(call);
  return plan(call, launches);
}

}  // namespace hawkeye::families

#endif
