// Softmax over the last axis on Ampere, for widths that are a multiple of 8, up to 262,144.
// Verified and tuned on Hopper: it has not run on Ampere.
// signature: bfloat16[...,N] -> bfloat16[...,N]
//
// As on Hopper, several blocks hold a row in their registers, for one read and one write. Ampere
// has no clusters, so they swap their maxima and sums through the workspace.
//
// Blocks wait for each other, so each takes its slice from a counter once it is running. Only the
// newest row can then lack blocks, and every older row finishes and makes room for them.
#include <hawkeye/rows/cuda/softmax.h>

namespace {

using namespace hawkeye;

constexpr int kVectors = 16;   // tune: 8, 16
constexpr int kThreads = 128;  // tune: 128, 256

using Share = RowShare<kVectors, 4>;
using Vector = Share::Vector;
constexpr int kRegisters = 4 * kVectors + 32;
constexpr int kMaxSlices = 32;  // A lane reads each.

// Slot 0 is the counter, and slot 1 + b has block b's two numbers, written as one word. All start
// as kEmpty, which no block writes, since a maximum is never NaN.
using Slot = unsigned long long;
constexpr Slot kEmpty = ~Slot{0};

class WorkspaceExchange {
 public:
  __device__ explicit WorkspaceExchange(Slot* slots) : slots_(slots) {}

  __device__ unsigned begin(int slices) {
    if (slices == 1) return blockIdx.x;
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = static_cast<unsigned>(atomicAdd(slots_, 1) - kEmpty);
    __syncthreads();
    return block_ = ticket;
  }

  __device__ float2 swap(float2 own, int slices) {
    __shared__ float2 inbox[kMaxSlices];
    volatile Slot* of_block = slots_ + 1;
    if (threadIdx.x == 0) {
      of_block[block_] = Slot{__float_as_uint(own.y)} << 32 | __float_as_uint(own.x);
    }
    __syncwarp();
    if (threadIdx.x < slices) {
      Slot slot = kEmpty;
      while (slot == kEmpty) slot = of_block[block_ - block_ % slices + threadIdx.x];
      inbox[threadIdx.x] = {__uint_as_float(slot), __uint_as_float(slot >> 32)};
    }
    __syncthreads();
    return inbox[lane_index()];
  }

 private:
  Slot* slots_;
  unsigned block_ = 0;
};

__global__ void __maxnreg__(kRegisters)
    softmax_split(const Vector* x, Vector* y, RowShape shape, Slot* slots) {
  WorkspaceExchange exchange(slots);
  softmax::normalize_rows<Share>(x, y, shape, exchange);
}

RowPlan plan_of(const hawkeye_call* call) { return Share::plan(call->in[0], kThreads, kMaxSlices); }

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!softmax::serves(call)) return 0;
  const RowPlan plan = plan_of(call);
  return plan.shape.slices > 1 ? (size_t{plan.launch.grid.x} + 1) * sizeof(Slot) : 0;
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!softmax::serves(call)) return HAWKEYE_UNSUPPORTED;
  if (const size_t bytes = hawkeye_workspace(call)) {
    const auto stream = static_cast<cudaStream_t>(call->stream);
    if (const int error = cudaMemsetAsync(call->workspace, 0xff, bytes, stream)) return error;
  }
  const RowPlan plan = plan_of(call);
  return launch(softmax_split, plan.launch, call, data<const Vector>(call->in[0]),
                data<Vector>(call->out[0]), plan.shape, static_cast<Slot*>(call->workspace));
}
