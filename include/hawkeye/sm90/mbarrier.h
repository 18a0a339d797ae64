// mbarriers, and the ring of stages that they guard. Also valid on Blackwell.
#ifndef HAWKEYE_SM90_MBARRIER_H
#define HAWKEYE_SM90_MBARRIER_H

#include <hawkeye/cuda/shared.h>
#include <hawkeye/sm90/cluster.h>

namespace hawkeye {

/// Lives in shared memory. A phase ends when `arrivals` threads have arrived and all expected bytes
/// have landed; the next one starts at once. Phases have parity 0, 1, 0, ...
class Mbarrier {
 public:
  /// By one thread; then fence_mbarrier_init, then __syncthreads or cluster_sync.
  __device__ void init(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Arrives on this barrier's twin in block `rank` of the cluster. It frees a stage that was read;
  /// it does not publish writes to that block.
  __device__ void arrive_at(uint32_t rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mapa(address(), rank))
                 : "memory");
  }

  /// Arrives, and holds the phase open until copies have delivered `bytes` more. A TMA box counts
  /// in full even where it is out of bounds.
  __device__ void arrive_expect_tx(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Waits until the phase of this parity has ended. On a fresh barrier, parity 1 passes at once.
  __device__ void wait(uint32_t parity) {
    asm volatile(
        "{.reg .pred done;\n"
        "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra retry;}" ::"r"(address()),
        "r"(parity)
        : "memory");
  }

  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// Makes initialized barriers visible to TMA and to the cluster.
__device__ inline void fence_mbarrier_init() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

/// A position in a ring of stages. Each role keeps its own:
///   producer: empty[at.stage].wait(at.phase ^ 1); fill, signalling full[at.stage]; at.advance();
///   consumer: full[at.stage].wait(at.phase); read; empty[at.stage].arrive(); at.advance();
template <int kStages>
struct Ring {
  uint32_t stage = 0;
  uint32_t phase = 0;

  __device__ void advance() {
    if (++stage == kStages) {
      stage = 0;
      phase ^= 1;
    }
  }

  /// The position after `steps` advances from the start.
  __device__ static Ring after(uint32_t steps) { return {steps % kStages, steps / kStages % 2}; }
};

}  // namespace hawkeye

#endif
