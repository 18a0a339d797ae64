// Softmax with one cluster per row, for Hopper and Blackwell.
#ifndef HAWKEYE_ROWS_SM90_SOFTMAX_CLUSTER_H
#define HAWKEYE_ROWS_SM90_SOFTMAX_CLUSTER_H

#include <hawkeye/rows/cuda/softmax.h>
#include <hawkeye/sm90/st_async.h>

namespace hawkeye::softmax {

/// Lives in shared memory. Each block pushes its numbers to all, then waits for its own inbox to
/// fill. So no block exits while another still writes to it, and none reads remotely.
template <int kMaxSlices>
class ClusterExchange {
 public:
  __device__ unsigned begin(int slices) {
    if (slices > 1) {
      if (threadIdx.x == 0) {
        full_.init(1);
        full_.arrive_expect_tx(slices * sizeof(float2));
        fence_mbarrier_init();
      }
      __syncwarp();
      // The matching wait is in swap, so the row's loads hide it.
      asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
    }
    return blockIdx.x;
  }

  __device__ float2 swap(float2 own, int slices) {
    cluster_wait();
    if (threadIdx.x < slices) st_async(inbox_[cluster_rank()], own, full_, threadIdx.x);
    full_.wait(0);
    return inbox_[lane_index() % kMaxSlices];
  }

 private:
  float2 inbox_[kMaxSlices];
  Mbarrier full_;
};

template <typename Share, int kMaxSlices, int kRegisters>
__global__ void __maxnreg__(kRegisters)
    softmax_cluster(const typename Share::Vector* x, typename Share::Vector* y, RowShape shape) {
  __shared__ ClusterExchange<kMaxSlices> exchange;
  normalize_rows<Share>(x, y, shape, exchange);
}

/// Needs serves(call), and a width that is a multiple of the vector's.
template <typename Share, int kThreads, int kMaxSlices, int kRegisters>
int run_in_clusters(const hawkeye_call* call) {
  constexpr int kWidestBlock = kMaxWidth / (kMaxSlices * Share::kValues);
  static_assert(kWidestBlock <= 1024 && kWidestBlock * kRegisters <= 65536);
  static_assert(kRegisters >= Share::kValues / 2 + 16, "the row would spill");
  using Vector = typename Share::Vector;
  RowPlan plan = Share::plan(call->in[0], kThreads, kMaxSlices);
  plan.launch.cluster = plan.shape.slices;
  return launch(softmax_cluster<Share, kMaxSlices, kRegisters>, plan.launch, call,
                data<const Vector>(call->in[0]), data<Vector>(call->out[0]), plan.shape);
}

}  // namespace hawkeye::softmax

#endif
