// Bottleneck: each thread walks a row of its own. Rows are 128 bytes apart, so all lanes of an
// access share 4 banks, and it takes 8 times the passes that it needs.
// Counter: 7 of 8 shared-memory passes are bank conflicts.
#include <hawkeye/call.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/sm90/tma.h>

using namespace hawkeye;

constexpr int kRows = 32, kColumns = 128, kPanels = kColumns / 32, kChunks = kColumns / 4;

// The tensor maps and the threads must agree on the layout of a panel.
constexpr Swizzle kSwizzle = Swizzle::kNone;
__device__ uint32_t offset(int row, int byte) { return row * 128 + byte; }

struct Shared {
  alignas(1024) uint8_t panels[kPanels][kRows * 128];
  Mbarrier full;
};

// Calls `visit` on each four values of the thread's row, in shared memory.
template <typename Visit>
__device__ void walk_row(Shared& shared, Visit visit) {
#pragma unroll 8
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    visit(
        *reinterpret_cast<float4*>(shared.panels[chunk / 8] + offset(threadIdx.x, chunk % 8 * 16)));
  }
}

__global__ void __launch_bounds__(kRows)
    softmax(const __grid_constant__ CUtensorMap x, const __grid_constant__ CUtensorMap out) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kRows;
  if (threadIdx.x == 0) {
    shared.full.init(1);
    fence_mbarrier_init();
    shared.full.arrive_expect_tx(sizeof(shared.panels));
    for (int i = 0; i < kPanels; ++i) {
      tma_load(shared_address(shared.panels[i]), x, {32 * i, row}, shared.full);
    }
  }
  __syncthreads();
  shared.full.wait(0);

  float maximum = -INFINITY, sum = 0;
  walk_row(shared,
           [&](float4 v) { maximum = fmaxf(maximum, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w))); });
  walk_row(shared, [&](float4& place) {
    float4 v = place;
    v = {__expf(v.x - maximum), __expf(v.y - maximum), __expf(v.z - maximum),
         __expf(v.w - maximum)};
    sum += v.x + v.y + v.z + v.w;
    place = v;
  });
  walk_row(shared, [factor = 1 / sum](float4& place) {
    const float4 v = place;
    place = float4{v.x * factor, v.y * factor, v.z * factor, v.w * factor};
  });

  fence_proxy_async();
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int i = 0; i < kPanels; ++i) tma_store(out, {32 * i, row}, shared_address(shared.panels[i]));
  tma_store_commit();
  tma_store_wait_read();
}

int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 1, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &out = call->out[0];
  const auto encode = [&](CUtensorMap& map, const void* values) {
    return encode_tensor_map<2>(map, {values, 4, {kColumns, x.shape[0]}, {32, kRows}, kSwizzle});
  };
  CUtensorMap from, to;
  if (!is(x, HAWKEYE_F32, 2) || x.shape[1] != kColumns || out.dtype != x.dtype ||
      !same_shape(x, out) || !encode(from, x.data) || !encode(to, out.data)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(softmax, {unsigned(ceil_div(x.shape[0], kRows)), kRows, sizeof(Shared)}, call, from,
                to);
}
