// Forgetting Attention's first kernel, which fills the workspace with a GateTile per job.
#ifndef HAWKEYE_ATTENTION_GATE_SUMMARY_H
#define HAWKEYE_ATTENTION_GATE_SUMMARY_H

#include <hawkeye/attention/jobs.h>
#include <hawkeye/shapes.h>
#include <hawkeye/sm90/cluster.h>

namespace hawkeye::flash {

/// (q, k, v, gates) -> output. Leaves `dim` 0 for any other call.
inline Sizes gated_sizes(const hawkeye_call* call) {
  Sizes sizes(call, 4, 1);
  if (sizes.dim != 0 &&
      !has_shape(call->in[3], HAWKEYE_F32, {sizes.batch, sizes.steps, sizes.heads})) {
    sizes.dim = 0;
  }
  return sizes;
}

struct GateWorkspace {
  GateTile* gates;    ///< [batch, head, tile].
  unsigned* claimed;  ///< Zeroed, for a persistent kernel to count its jobs.

  GateWorkspace(const hawkeye_call* call, const Sizes& sizes)
      : gates(static_cast<GateTile*>(call->workspace)),
        claimed(reinterpret_cast<unsigned*>(gates + sizes.jobs())) {}

  static size_t bytes(const Sizes& sizes) {
    return sizes.jobs() * sizeof(GateTile) + sizeof(unsigned);
  }
};

/// The attention family's hooks for these gates.
template <int kDim>
struct GatedHooks : families::attention::Hooks<families::bf16, kDim> {
  static constexpr bool kCausal = true;
  const GateTile* gates;  ///< [batch, head, tile].
  int heads, tiles;

  HAWKEYE_HOOK const GateTile* forget_gates(int batch, int head) const {
    return gates + (batch * heads + head) * tiles;
  }
};

template <int kDim>
__global__ void __launch_bounds__(kTile)
    summarize_gates(GateInputs in, int tiles, float decay_to_measure, GateWorkspace out) {
#if __CUDA_ARCH__ >= 900
  grid_launch_dependents();
#endif
  if (blockIdx.x == 0 && threadIdx.x == 0) *out.claimed = 0;
  // Backwards, so that what is left in L2 is what attention reads first.
  const int index = gridDim.x - 1 - blockIdx.x;
  const int head = index % in.heads, tile = index / in.heads % tiles;
  const int batch = index / in.heads / tiles;
  summarize_gate_tile<kDim>(in, batch, head, tile, decay_to_measure,
                            out.gates[(batch * in.heads + head) * tiles + tile]);
}

inline int launch_gate_summary(const hawkeye_call* call, const Sizes& sizes,
                               float decay_to_measure) {
  const GateInputs in{.q = data<Words<4>>(call->in[0]),
                      .k = data<Words<4>>(call->in[1]),
                      .gates = data<float>(call->in[3]),
                      .steps = sizes.steps,
                      .heads = sizes.heads,
                      .scale = sizes.scale()};
  return launch(sizes.dim == 64 ? summarize_gates<64> : summarize_gates<128>,
                {.grid = static_cast<unsigned>(sizes.jobs()), .block = kTile}, call, in,
                sizes.tiles(), decay_to_measure, GateWorkspace(call, sizes));
}

}  // namespace hawkeye::flash

#endif
