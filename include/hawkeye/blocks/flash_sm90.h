// The released way to launch causal attention on Hopper, on the attention family's main loop.
#ifndef HAWKEYE_BLOCKS_FLASH_SM90_H
#define HAWKEYE_BLOCKS_FLASH_SM90_H

#include <hawkeye/attention/gate_summary.h>
#include <hawkeye/attention/sm90/launch.h>

namespace hawkeye::flash {

template <int kDim>
struct CausalHooks : families::attention::Hooks<families::bf16, kDim> {
  static constexpr bool kCausal = true;
};

/// The main loop now chooses its own buffers.
template <int kHeadDim, bool kHasGates, int kKeyBuffers>
struct Variant {
  static constexpr int kDim = kHeadDim;
  static constexpr bool kGated = kHasGates;
};

template <typename Config>
int launch_with(const hawkeye_call* call, const Sizes& sizes, const JobList& jobs,
                unsigned* claimed) {
  namespace attention = families::attention;
  auto hooks = [&] {
    if constexpr (Config::kGated) {
      return GatedHooks<Config::kDim>{{}, jobs.gates(), sizes.heads, sizes.tiles()};
    } else {
      return CausalHooks<Config::kDim>{};
    }
  }();
  using Tiling = attention::sm90::Tiling<decltype(hooks), 2>;
  const attention::Problem problem = sizes.problem(call);
  if (!attention::Plan<Tiling>::serves(problem)) return HAWKEYE_UNSUPPORTED;
  attention::sm90::Arguments<Tiling> in{.plan = {problem, {.section_jobs = jobs.section_jobs()}},
                                        .hooks = hooks};
  if (!attention::sm90::describe(in, problem)) return HAWKEYE_UNSUPPORTED;
  in.plan.claimed = claimed;
  return attention::sm90::launch_mainloop(in, call);
}

/// Launches right behind the kernel that fills `claimed` and the gates, and overlaps its end.
template <bool kGated, int kKeyBuffers>
int launch_attention(const hawkeye_call* call, const Sizes& sizes, const JobList& jobs,
                     unsigned* claimed) {
  return sizes.dim == 64
             ? launch_with<Variant<64, kGated, kKeyBuffers>>(call, sizes, jobs, claimed)
             : launch_with<Variant<128, kGated, kKeyBuffers>>(call, sizes, jobs, claimed);
}

}  // namespace hawkeye::flash

#endif
