// Forgetting Attention on Hopper, for any batch, length and head count, and head dimensions 64 and
// 128.
// signature: bfloat16[B,T,H,D], bfloat16[B,T,H,D], bfloat16[B,T,H,D], float32[B,T,H] -> bfloat16[B,T,H,D]
//
// A short first kernel turns the gates into a bias per key, and measures the norms that bound the
// logits. The second is causal attention (blocks/flash_sm90.h) with that bias. It walks back from
// the diagonal, and stops where the bound proves that all older keys have decayed away
// (blocks/forget_gates.h).
#include <hawkeye/blocks/flash_sm90.h>
#include <hawkeye/blocks/shapes.h>

namespace {

using namespace hawkeye;

constexpr int kKeyStages = 2;             // tune: 2, 3
constexpr int kValueStages = 2;           // tune: 2, 3
constexpr int kClaimAhead = 2;            // tune: 1, 2, 4
constexpr int kSectionJobs = 256;         // tune: 128, 256, 512
constexpr bool kEarly = true;             // tune: false, true
constexpr int kEarlyFragments = 3;        // tune: 2, 3, 4
constexpr bool kLateWait = true;          // tune: false, true
constexpr bool kStagger = true;           // tune: false, true
constexpr int kTurn = 0;                  // tune: 0, 1, 2
constexpr bool kQueryInRegisters = true;  // tune: false, true
constexpr int kDecayToMeasure = 80;       // tune: 50, 80, 120

template <int kHeadDim>
struct Config {
  static constexpr int kDim = kHeadDim;
  static constexpr bool kGated = true;
  static constexpr int kKeyStages = ::kKeyStages * 128 / kDim;
  static constexpr int kValueStages = ::kValueStages * 128 / kDim;
  static constexpr int kClaimAhead = ::kClaimAhead;
  static constexpr int kSectionJobs = ::kSectionJobs;
  static constexpr bool kEarly = ::kEarly;
  static constexpr auto kEarlyFragments = ::kEarlyFragments;
  static constexpr auto kLateWait = ::kLateWait;
  static constexpr auto kStagger = ::kStagger;
  static constexpr int kTurn = ::kTurn;
  static constexpr bool kQueryInRegisters = ::kQueryInRegisters;
};

template <int kDim>
__global__ void __launch_bounds__(GateTile::kSteps)
    summarize_gates(GateInputs in, int tiles, GateTile* gates, unsigned* claimed) {
  grid_launch_dependents();
  if (blockIdx.x == 0 && threadIdx.x == 0) *claimed = 0;
  // Backwards, so that what is left in L2 is what attention reads first.
  const int index = gridDim.x - 1 - blockIdx.x;
  const int head = index % in.heads, tile = index / in.heads % tiles;
  const int batch = index / in.heads / tiles;
  summarize_gate_tile<kDim>(in, batch, head, tile, kDecayToMeasure,
                            gates[(batch * in.heads + head) * tiles + tile]);
}

flash::Sizes sizes_of(const hawkeye_call* call) { return {call, 4, 1}; }

unsigned gate_tiles(const flash::Sizes& sizes) { return sizes.batch * sizes.heads * sizes.tiles(); }

template <int kDim>
int run(const hawkeye_call* call, const flash::Sizes& sizes) {
  auto* gates = static_cast<GateTile*>(call->workspace);
  auto* claimed = reinterpret_cast<unsigned*>(gates + gate_tiles(sizes));
  const GateInputs in{data<Words<4>>(call->in[0]),
                      data<Words<4>>(call->in[1]),
                      data<float>(call->in[3]),
                      sizes.steps,
                      sizes.heads,
                      sizes.scale()};
  const int error =
      launch(summarize_gates<kDim>, {.grid = gate_tiles(sizes), .block = GateTile::kSteps}, call,
             in, sizes.tiles(), gates, claimed);
  return error ? error : flash::launch_attention<Config<kDim>>(call, sizes, claimed, gates);
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return gate_tiles(sizes_of(call)) * sizeof(GateTile) + sizeof(unsigned);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const flash::Sizes sizes = sizes_of(call);
  if (sizes.dim == 0) return HAWKEYE_UNSUPPORTED;
  if (!has_shape(call->in[3], HAWKEYE_F32, {sizes.batch, sizes.steps, sizes.heads})) {
    return HAWKEYE_UNSUPPORTED;
  }
  return sizes.dim == 64 ? run<64>(call, sizes) : run<128>(call, sizes);
}
