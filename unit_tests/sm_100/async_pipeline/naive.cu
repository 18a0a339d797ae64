// Bottleneck: a step's loads pass through registers, and the multiply waits for them.
// Counter: the tensor pipe is active in few cycles.
#include <hawkeye/product/sm100/tile.h>

using namespace hawkeye;

constexpr int kColumns = 128, kStages = 1;

struct Shared {
  MatmulStage<kTileRows, kColumns> stages[kStages];
  Mbarrier full[kStages], done;
  uint32_t tmem;
};

__global__ void __launch_bounds__(kTileRows)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  const int row = blockIdx.x * kTileRows, column = blockIdx.y * kColumns;
  if (threadIdx.x == 0) {
    for (Mbarrier& full : shared.full) full.init(1);
    shared.done.init(1);
    fence_mbarrier_init();
  }
  if (warp_index() == 0) tmem_allocate<kColumns>(shared.tmem);
  tcgen05_sync_threads();
  auto& stage = shared.stages[0];
  for (int step = 0; step < p.steps(); ++step) {
    const int first = threadIdx.x / 8, byte = threadIdx.x % 8 * 16;
    uint4 a[8], w[8];
    for (int i = 0; i < 8; ++i) {
      a[i] = *reinterpret_cast<const uint4*>(p.a_at(row + first + 16 * i, step) + byte);
      w[i] = *reinterpret_cast<const uint4*>(p.w_at(column + first + 16 * i, step) + byte);
    }
    for (int i = 0; i < 8; ++i) {
      *reinterpret_cast<uint4*>(stage.a + swizzled_offset(first + 16 * i, byte)) = a[i];
      *reinterpret_cast<uint4*>(stage.w + swizzled_offset(first + 16 * i, byte)) = w[i];
    }
    fence_proxy_async();
    tcgen05_sync_threads();
    if (threadIdx.x == 0) {
      start_multiply(shared.tmem, stage, step > 0);
      tcgen05_commit(shared.done);
    }
    shared.done.wait(step % 2);
    tcgen05_fence_after_sync();
  }
  __syncwarp();
  tcgen05_sync_threads();
  store_tile<kColumns>(p, shared.tmem, row, column);
  tcgen05_sync_threads();
  if (warp_index() == 0) tmem_free<kColumns>(shared.tmem);
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch(matmul, {p.grid(kTileRows, kColumns), kTileRows, sizeof(Shared)}, call, p, maps);
}
