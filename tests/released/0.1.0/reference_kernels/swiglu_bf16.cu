// SwiGLU as one matrix product (blocks/gemm_sm90.h). A W tile is 128 rows of the gate weight above
// the same 128 rows of the up weight, so one thread holds both factors of an output, and neither
// projection reaches memory. The SiLU runs while the tensor cores work on the next tile.
// signature: bfloat16[...,K], bfloat16[N,K], bfloat16[N,K] -> bfloat16[...,N]
#include <hawkeye/blocks/gemm_sm90.h>
#include <hawkeye/cuda/math.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true

__device__ float silu(float x) { return x * reciprocal_approx(1 + exp2_approx(-kLog2E * x)); }

struct SwiGlu : Gemm<GemmTuning{.band = kBand, .split = kSplit}> {
  static constexpr int kOutColumns = kGemmTileN / 2;

  CUtensorMap up;  // The base's w is the gate.

  __device__ Rows w_rows(int column, int half) const { return {half ? up : w, column}; }

  __device__ uint32_t finish(const uint32_t* pair) const {
    const float2 gate = unpack_bf16(pair[0]), value = unpack_bf16(pair[kGemmTileN / 8]);
    return pack_bf16(silu(gate.x) * value.x, silu(gate.y) * value.y);
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return 0;
  const int64_t n = call->in[1].shape[0], k = call->in[1].shape[1];
  return gemm_workspace<SwiGlu>(row_count(call->in[0], HAWKEYE_BF16, k), n, k);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &gate = call->in[1], &up = call->in[2],
                       &out = call->out[0];
  const int64_t n = gate.shape[0], k = gate.shape[1];
  const int64_t m = row_count(x, HAWKEYE_BF16, k);
  SwiGlu op;
  if (!has_shape(gate, HAWKEYE_BF16, {n, k}) || !has_shape(up, HAWKEYE_BF16, {n, k}) ||
      row_count(out, HAWKEYE_BF16, n) != m || !op.describe(x.data, gate.data, out.data, m, n, k) ||
      !op.encode_operand(op.up, up.data, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch_gemm(op, call, call->workspace);
}
