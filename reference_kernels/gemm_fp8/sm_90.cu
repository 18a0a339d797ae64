// FP8 matrix product: the mainloop of blocks/gemm_sm90.h on e4m3 wgmma, with the row scales in the
// epilogue. The FP8 unit truncates its running sum, so the sum leaves it every kSegmentSteps steps.
// Like cuBLAS with fast accumulation, it is off by several percent when all products share a sign.
// signature: float8_e4m3fn[M,K], float32[M], float8_e4m3fn[N,K], float32[N] -> bfloat16[M,N]
#include <hawkeye/blocks/gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true
constexpr int kSegmentSteps = 32;

struct Product
    : Gemm<GemmTuning{
          .element_bytes = 1, .band = kBand, .segment_steps = kSegmentSteps, .split = kSplit}> {
  const float* a_scale;
  const float* w_scale;

  struct Scales {
    float row;
    float2 columns;
  };

  __device__ Scales fetch(int row, int column) const {
    return {__ldg(a_scale + row), __ldg(reinterpret_cast<const float2*>(w_scale + column))};
  }

  __device__ uint32_t finish(const uint32_t* pair, const Scales& scales) const {
    const float2 product = unpack_bf16(*pair);
    return pack_bf16(product.x * scales.row * scales.columns.x,
                     product.y * scales.row * scales.columns.y);
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return 0;
  return gemm_workspace<Product>(call->in[0].shape[0], call->in[2].shape[0], call->in[0].shape[1]);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 4, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &a_scale = call->in[1], &w = call->in[2],
                       &w_scale = call->in[3], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  Product op;
  if (!has_shape(a, HAWKEYE_F8_E4M3, {m, k}) || !has_shape(a_scale, HAWKEYE_F32, {m}) ||
      !has_shape(w, HAWKEYE_F8_E4M3, {n, k}) || !has_shape(w_scale, HAWKEYE_F32, {n}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n}) || !op.describe(a.data, w.data, out.data, m, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  op.a_scale = data<float>(a_scale);
  op.w_scale = data<float>(w_scale);
  return launch_gemm(op, call, call->workspace);
}
