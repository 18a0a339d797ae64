// An op on the released interface of the Hopper product: A gate^T - 2 A up^T.
#include <hawkeye/blocks/scaled_gemm_sm90.h>

using namespace hawkeye;

struct Difference : Gemm<GemmTuning{}> {
  static constexpr int kOutColumns = kGemmTileN / 2;

  CUtensorMap up;

  __device__ Rows w_rows(int column, int half) const { return {half ? up : w, column}; }

  __device__ uint32_t finish(const uint32_t* pair) const {
    const float2 left = unpack_bf16(pair[0]), right = unpack_bf16(pair[kGemmTileN / 8]);
    return pack_bf16(left.x - 2 * right.x, left.y - 2 * right.y);
  }
};

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const hawkeye_tensor* in = call->in;
  const int64_t m = in[0].shape[0], n = in[1].shape[0], k = in[0].shape[1];
  Difference op;
  if (!op.describe(in[0].data, in[1].data, call->out[0].data, m, n, k) ||
      !op.encode_operand(op.up, in[2].data, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  return launch_gemm(op, call, nullptr);
}
