// MXFP4 matrix product on the FP8 tensor cores, which run at twice the BF16 rate.
//
// A code times a power of two is exact in e4m3 across 15 octaves. So `recode` takes the largest
// scale of each row out as an FP32 row scale, and folds the rest into e4m3 values. It also reports
// any row whose scales span more than that. Then, and only then, `decode_if_inexact` overwrites
// the workspace with BF16 operands. `multiply` runs the mainloop for whichever it finds.
// signature: uint8[M,P], uint8[M,S], uint8[N,P], uint8[N,S] -> bfloat16[M,N]
#include <hawkeye/blocks/fp4.h>
#include <hawkeye/blocks/scaled_gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;        // tune: 4, 8, 16
constexpr int kRecodeRows = 8;  // One per warp.
constexpr int kRecodeLoads = 8;

// A row's top scale maps to 2^6, so 6 becomes 384. Fourteen octaves down, 0.5 becomes 2^-9, the
// smallest e4m3 value. Outside the usual exponents, the row scales could leave FP32's range.
constexpr int kTopShift = 6, kMaxDrop = 14;
constexpr int kLowestUsual = 127 - 50, kHighestUsual = 127 + 50;

// In the last word of the workspace. Decoding overwrites it, and never makes a negative NaN.
constexpr uint32_t kHoldsFp8 = 0xffffffff;

struct Workspace {
  uint8_t* operands;  // A and then W, in e4m3 or in BF16.
  float* row_scales;  // Behind the e4m3 operands.
  uint32_t* format;
  uint8_t*
      inexact;  // One per block of `recode`. Kept in the output, which is free until `multiply`.
  int recode_blocks;
};

struct Mxfp4 {
  static constexpr int kBlock = 32;

  __device__ static uint32_t scale(uint32_t byte) { return (byte ? byte << 7 : 0x40) * 0x10001; }
};

__device__ float power_of_two(int exponent) { return __int_as_float((127 + exponent) << 23); }

__device__ uint32_t pack_e4m3(float a, float b, float c, float d) {
  uint32_t packed;
  asm("{.reg .b16 low, high;\n"
      "cvt.rn.satfinite.e4m3x2.f32 low, %2, %1; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high};}"
      : "=r"(packed)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return packed;
}

__global__ void __launch_bounds__(32 * kRecodeRows)
    recode(const __grid_constant__ Fp4Operands in, const Workspace work) {
  __shared__ uint2 tables[kMaxDrop + 1];  // The eight magnitudes, by octaves below the row's top.
  grid_launch_dependents();
  if (threadIdx.x <= kMaxDrop) {
    const float unit = power_of_two(kTopShift - static_cast<int>(threadIdx.x));
    tables[threadIdx.x] = {pack_e4m3(0, 0.5f * unit, unit, 1.5f * unit),
                           pack_e4m3(2 * unit, 3 * unit, 4 * unit, 6 * unit)};
  }
  __syncthreads();

  const int64_t row = int64_t{blockIdx.x} * kRecodeRows + threadIdx.x / 32;
  bool inexact = false;
  if (row < in.rows[0] + in.rows[1]) {
    const int operand = row >= in.rows[0];
    const int64_t start = (row - operand * in.rows[0]) * in.k;
    const auto* codes = reinterpret_cast<const uint2*>(in.codes[operand] + start / 2);
    const uint8_t* scales = in.scales[operand] + start / Mxfp4::kBlock;
    auto* values = reinterpret_cast<uint4*>(work.operands + row * in.k);
    const int pieces = in.k / 16;

    uint2 words[kRecodeLoads];
    const auto load = [&](int first) {
#pragma unroll
      for (int i = 0; i < kRecodeLoads; ++i) {
        if (first + 32 * i < pieces) words[i] = __ldcs(codes + first + 32 * i);
      }
    };
    load(lane_index());

    uint32_t tops = 0;
    for (int i = lane_index(); i < pieces / 8; i += 32) {
      tops = __vmaxu4(tops, __ldg(reinterpret_cast<const uint32_t*>(scales) + i));
    }
    tops = __vmaxu4(tops, tops >> 16);
    const int top =
        max(kLowestUsual, __reduce_max_sync(kAllLanes, max(tops & 255, tops >> 8 & 255)));
    inexact = top > kHighestUsual;
    if (lane_index() == 0) work.row_scales[row] = power_of_two(top - 127 - kTopShift);

    for (int first = lane_index(); first < pieces; first += 32 * kRecodeLoads, load(first)) {
#pragma unroll
      for (int i = 0; i < kRecodeLoads; ++i) {
        const int piece = first + 32 * i;
        if (piece >= pieces) break;
        const auto [x, y] = words[i];
        const int drop = top - __ldg(scales + piece / 2);
        inexact |= drop > kMaxDrop && ((x | y) & 0x77777777);  // Zeros are exact under any scale.
        const uint2 table = tables[min(drop, kMaxDrop)];
        values[piece] = {look_up_signed(x, table), look_up_signed(x >> 16, table),
                         look_up_signed(y, table), look_up_signed(y >> 16, table)};
      }
    }
  }
  inexact = __syncthreads_or(inexact);
  if (threadIdx.x == 0) {
    work.inexact[blockIdx.x] = inexact;
    if (blockIdx.x == 0) *work.format = kHoldsFp8;
  }
}

__global__ void __launch_bounds__(kDecodeThreads)
    decode_if_inexact(const __grid_constant__ Fp4Operands in, const Workspace work) {
  grid_launch_dependents();
  grid_dependency_wait();
  bool inexact = false;
#pragma unroll 4
  for (int i = threadIdx.x; i < work.recode_blocks; i += kDecodeThreads)
    inexact |= __ldcg(work.inexact + i);
  if (!__syncthreads_or(inexact)) return;
  for (int operand = 0; operand < 2; ++operand) {
    for (int64_t span = blockIdx.x; span * kDecodeSpan < in.rows[operand] * in.k;
         span += gridDim.x) {
      decode_span<Mxfp4>(in, operand, span, reinterpret_cast<uint4*>(work.operands));
    }
  }
}

struct Fp8Product : RowScaledGemm<GemmTuning{.element_bytes = 1, .band = kBand}> {};
struct Bf16Product : Gemm<GemmTuning{.band = kBand}> {};

__global__ void __launch_bounds__(gemm::kThreads, 1)
    multiply(const __grid_constant__ Fp8Product fp8, const __grid_constant__ Bf16Product bf16,
             const uint32_t* format) {
  auto& shared = gemm::set_up(fp8);
  if (__ldcg(format) == kHoldsFp8) {
    gemm::run(fp8, shared);
  } else {
    gemm::run(bf16, shared);
  }
}

bool read_call(const hawkeye_call* call, Fp4Operands& in) {
  return has_arity(call, 4, 1) && in.read(call, HAWKEYE_U8, Mxfp4::kBlock) &&
         is_product_size(in.rows[0], in.rows[1], in.k);
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  Fp4Operands in;
  return read_call(call, in) ? 2 * in.values() : 0;
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  Fp4Operands in;
  if (!read_call(call, in)) return HAWKEYE_UNSUPPORTED;
  const auto [m, n] = in.rows;
  auto* base = static_cast<uint8_t*>(call->workspace);
  auto* out = data<uint8_t>(call->out[0]);
  const Workspace work{.operands = base,
                       .row_scales = reinterpret_cast<float*>(base + in.values()),
                       .format = reinterpret_cast<uint32_t*>(base + 2 * in.values()) - 1,
                       .inexact = out,
                       .recode_blocks = static_cast<int>(ceil_div(m + n, kRecodeRows))};
  Fp8Product fp8;
  Bf16Product bf16;
  if (!fp8.describe(base, base + m * in.k, out, m, n, in.k) ||
      !bf16.describe(base, base + 2 * m * in.k, out, m, n, in.k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  fp8.a_scale = work.row_scales;
  fp8.w_scale = work.row_scales + m;

  // No tile is split, so both schedules have the same workers.
  const int clusters = gemm::resident_clusters(multiply);
  fp8.schedule = gemm::plan<Fp8Product>(m, n, in.k, clusters, false);
  bf16.schedule = gemm::plan<Bf16Product>(m, n, in.k, clusters, false);
  const LaunchShape product = gemm::launch_shape(fp8.schedule.workers, true);
  int error =
      launch(recode, {.grid = work.recode_blocks, .block = 32 * kRecodeRows}, call, in, work);
  if (!error) {
    error = launch(decode_if_inexact,
                   {.grid = 2 * sm_count(), .block = kDecodeThreads, .overlap_previous = true},
                   call, in, work);
  }
  return error ? error : launch(multiply, product, call, fp8, bf16, work.format);
}
