// NVFP4 matrix product. Hopper has no FP4 unit, and a code times an e4m3 scale has six significant
// bits: too many for FP8, exact in BF16. One pass decodes both operands into the workspace, and the
// BF16 mainloop (blocks/gemm_sm90.h) multiplies them, with alpha in its epilogue.
// signature: uint8[M,P], float8_e4m3fn[M,S], uint8[N,P], float8_e4m3fn[N,S], float32[1] -> bfloat16[M,N]
#include <hawkeye/blocks/fp4.h>
#include <hawkeye/blocks/gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;       // tune: 4, 8, 16
constexpr bool kSplit = true;  // tune: false, true

struct Nvfp4 {
  static constexpr int kBlock = 16;

  __device__ static uint32_t scale(uint32_t byte) {
    float value;
    asm("{.reg .b32 pair; .reg .b16 low, high;\n"
        "cvt.rn.f16x2.e4m3x2 pair, %1; mov.b32 {low, high}, pair; cvt.f32.f16 %0, low;}"
        : "=f"(value)
        : "h"(static_cast<uint16_t>(byte)));
    return pack_bf16(value, value);
  }
};

// The first rows of both operands are written last, so that the first tiles find them in L2.
__global__ void __launch_bounds__(kDecodeThreads)
    decode(const __grid_constant__ Fp4Operands in, uint4* copy) {
  grid_launch_dependents();
  decode_span<Nvfp4>(in, blockIdx.x % 2, (gridDim.x - 1 - blockIdx.x) / 2, copy);
}

struct Product : Gemm<GemmTuning{.band = kBand, .split = kSplit}> {
  static constexpr bool kScaled = true;

  const float* alpha;

  __device__ float row_scale(int /*row*/) const { return __ldg(alpha); }
  __device__ float column_scale(int /*column*/) const { return 1; }
};

bool read_call(const hawkeye_call* call, Fp4Operands& in) {
  return has_arity(call, 5, 1) && in.read(call, HAWKEYE_F8_E4M3, Nvfp4::kBlock) &&
         has_shape(call->in[4], HAWKEYE_F32, {1}) && is_product_size(in.rows[0], in.rows[1], in.k);
}

// Room for split tiles, unless that takes the workspace past twice the op's inputs and outputs.
size_t piece_bytes(const Fp4Operands& in) {
  const size_t bytes = gemm_workspace<Product>(in.rows[0], in.rows[1], in.k);
  const size_t op_bytes = in.values() / 2 + 2 * in.rows[0] * in.rows[1];
  return 2 * in.values() + bytes <= 2 * op_bytes ? bytes : 0;
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  Fp4Operands in;
  return read_call(call, in) ? 2 * in.values() + piece_bytes(in) : 0;
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  Fp4Operands in;
  if (!read_call(call, in)) return HAWKEYE_UNSUPPORTED;
  const auto [m, n] = in.rows;
  auto* copy = static_cast<uint16_t*>(call->workspace);
  Product op;
  if (!op.describe(copy, copy + m * in.k, call->out[0].data, m, n, in.k))
    return HAWKEYE_UNSUPPORTED;
  op.alpha = data<float>(call->in[4]);

  const unsigned spans = ceil_div((m > n ? m : n) * in.k, kDecodeSpan);
  const int error = launch(decode, {.grid = 2 * spans, .block = kDecodeThreads}, call, in,
                           reinterpret_cast<uint4*>(copy));
  void* pieces = piece_bytes(in) ? copy + in.values() : nullptr;
  return error ? error : launch_gemm(op, call, pieces, /*overlap_previous=*/true);
}
