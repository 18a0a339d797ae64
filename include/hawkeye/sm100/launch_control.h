// Cluster launch control: a running block cancels one that has not started, and does its work.
#ifndef HAWKEYE_SM100_LAUNCH_CONTROL_H
#define HAWKEYE_SM100_LAUNCH_CONTROL_H

#include <hawkeye/sm90/mbarrier.h>

namespace hawkeye {

/// Lives in shared memory, and receives the hardware's answer.
class alignas(16) CancelledBlock {
 public:
  static constexpr int kNone = -1;

  /// By one thread: the answer completes a phase of `answered`, which counts one arrival. Asking
  /// again after an answer of kNone is undefined.
  __device__ void request(Mbarrier& answered) {
    answered.arrive_expect_tx(sizeof(answer_));
    asm volatile(
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128"
        " [%0], [%1];" ::"r"(shared_address(answer_)),
        "r"(answered.address())
        : "memory");
  }

  /// The blockIdx.x that is now ours, or kNone. Readers call fence_proxy_async before they let the
  /// next request overwrite it.
  __device__ int index() const {
    int block = kNone;
    asm volatile(
        "{.reg .b128 answer; .reg .pred cancelled; mov.b128 answer, {%1, %2};\n"
        "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 cancelled, answer;\n"
        "@cancelled clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, answer;}"
        : "+r"(block)
        : "l"(answer_[0]), "l"(answer_[1]));
    return block;
  }

 private:
  uint64_t answer_[2];
};

}  // namespace hawkeye

#endif
