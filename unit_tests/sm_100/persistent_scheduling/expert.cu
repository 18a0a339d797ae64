// Bottleneck: DRAM reads of operands that fell out of L2, and idle time between blocks.
// Mechanism: running blocks cancel those that have not started and take their tiles, which go down
// the columns of a band. A second accumulator lets a tile's MMAs overlap the last one's stores.
// Counter: DRAM reads fall to about the size of the inputs.
#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/product/sm100/tile.h>
#include <hawkeye/sm100/launch_control.h>

using namespace hawkeye;

constexpr int kColumns = 256, kStages = 4, kAccumulators = 2;
using Stage = MatmulStage<kTileRows, kColumns>;
using Pipeline = Tcgen05Pipeline<Stage, kStages, kAccumulators * kColumns, 1, kAccumulators>;

// The loader asks for the next tile as it starts one, and every role reads the answer.
struct Schedule {
  CancelledBlock answers[2];
  Mbarrier answered[2], read[2];

  __device__ void init(int slot) {
    answered[slot].init(1);
    read[slot].init(kTileRows + 2);
  }

  __device__ void ask(Ring<2> at) {
    read[at.stage].wait(at.phase ^ 1);
    answers[at.stage].request(answered[at.stage]);
  }

  __device__ int next(Ring<2> at) {
    answered[at.stage].wait(at.phase);
    const int index = answers[at.stage].index();
    fence_proxy_async();
    read[at.stage].arrive();
    return index;
  }
};

struct Shared {
  Pipeline pipeline;
  Schedule schedule;
};

__global__ void __launch_bounds__(Pipeline::kThreads, 1)
    matmul(Matmul p, const __grid_constant__ MatmulMaps maps) {
  Shared& shared = dynamic_shared<Shared>();
  Pipeline& pipeline = shared.pipeline;
  if (threadIdx.x < 2) shared.schedule.init(threadIdx.x);
  const Role role = pipeline.begin();
  Pipeline::Position at;
  const auto work = [&](int row, int column, Pipeline::Slot slot) {
    const uint32_t d = pipeline.tmem + slot.stage * kColumns;
    if (role == Role::kLoad) {
      pipeline.load(at, p.steps(), maps, row, column);
    } else if (role == Role::kMultiply) {
      pipeline.multiply(at, slot, p.steps(), [&](const Stage& stage, bool accumulate) {
        start_multiply(d, stage, accumulate);
      });
    } else {
      pipeline.wait_for_sums(slot);
      store_tile<kColumns>(p, d, row, column);
      pipeline.release_sums(slot);
    }
  };
  const int columns = p.n / kColumns;
  if (role != Role::kIdle) {
    Ring<2> slot;
    for (int index = blockIdx.x; index != CancelledBlock::kNone; slot.advance()) {
      if (role == Role::kLoad) shared.schedule.ask(slot);
      const TilePosition tile = banded_tile<16>(index, p.m / kTileRows, columns);
      work(tile.row * kTileRows, tile.column * kColumns, slot);
      index = shared.schedule.next(slot);
    }
  }
  pipeline.end();
}

int hawkeye_run(const hawkeye_call* call) {
  const Matmul p = Matmul::of(call);
  MatmulMaps maps;
  if (!p.divides_into(kTileRows, kColumns) || !maps.encode(p, kTileRows, kColumns)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const unsigned tiles = p.m / kTileRows * (p.n / kColumns);
  return launch(matmul, {tiles, Pipeline::kThreads, sizeof(Shared)}, call, p, maps);
}
