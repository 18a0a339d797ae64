// A language model's head and its mean loss, with the backward pass. It never holds all the logits,
// and loss/linear_cross_entropy.h says how.
// signature: bfloat16[...,D], bfloat16[V,D], int64[...] -> float32[]
// signature: bfloat16[...,D], int64[...], bfloat16[V,D] -> float32[]
#include <hawkeye/loss/linear_cross_entropy.h>

using namespace hawkeye::families;

constexpr int kOddsBand = 16;   // tune: 8, 16, 32
constexpr int kXBand = 8;       // tune: 4, 8, 16
constexpr int kWeightBand = 8;  // tune: 1, 4, 8
constexpr bool kSplit = true;   // tune: false, true
constexpr int kCluster = 2;     // tune: 1, 2
constexpr loss::Tuning kTuning{.odds_band = kOddsBand,
                               .x_band = kXBand,
                               .weight_band = kWeightBand,
                               .split = kSplit,
                               .cluster = kCluster};
using Loss = loss::LinearCrossEntropy<kTuning>;

extern "C" {
size_t hawkeye_workspace(const hawkeye_call* call) { return Loss::workspace(call); }
int hawkeye_run(const hawkeye_call* call) { return Loss::run(call); }
hawkeye_saving hawkeye_saves(const hawkeye_call* call) { return Loss::saves(call); }
int hawkeye_forward(const hawkeye_call* call, void* saved) { return Loss::forward(call, saved); }
int hawkeye_backward(const hawkeye_call* call, const hawkeye_gradients* gradients) {
  return Loss::backward(call, gradients);
}
}
