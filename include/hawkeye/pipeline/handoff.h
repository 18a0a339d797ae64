// A one-time signal from one block to another, through global memory that nobody has initialized.
//
// Each side clears the word that it will poll, so whatever it sees there later is the other side's.
// The receiver may clear `ready` after it was set, so the sender repeats it until acknowledged.
// That saves a launch for zeroing. Both blocks must be able to run at the same time.
#ifndef HAWKEYE_PIPELINE_HANDOFF_H
#define HAWKEYE_PIPELINE_HANDOFF_H

#include <stdint.h>

namespace hawkeye {

class Handoff {
 public:
  /// Publishes what this thread wrote, and what others wrote before a barrier that it has passed.
  __device__ void send() {
    acknowledged_ = 0;
    __threadfence();
    do {
      ready_ = 1;
      __nanosleep(kPollNanoseconds);
    } while (!acknowledged_);
  }

  /// Afterwards, read the data past L1 (__ldcg).
  __device__ void receive() {
    ready_ = 0;
    while (!ready_) __nanosleep(kPollNanoseconds);
    __threadfence();
    acknowledged_ = 1;
  }

 private:
  static constexpr unsigned kPollNanoseconds = 400;

  volatile uint32_t ready_;
  volatile uint32_t acknowledged_;
};

}  // namespace hawkeye

#endif
