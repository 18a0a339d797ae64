// MXFP4 matrix product on the FP8 tensor cores, which run at twice the BF16 rate.
//
// A code times a power of two is exact in e4m3 across 15 octaves. So `recode` takes the largest
// scale of each row out as an FP32 row scale, and folds the rest into e4m3 values. Two things can
// spoil that: a row whose scales span more octaves, and the FP8 unit's short accumulator, which
// drops the low bits of each product once the sum is far larger than the products (as when all are
// positive). The epilogue checks every output for both. If one fails, the last two launches, which
// otherwise return at once, decode the operands to BF16 and compute the product again.
// signature: uint8[M,P], uint8[M,S], uint8[N,P], uint8[N,S] -> bfloat16[M,N]
#include <hawkeye/blocks/fp4.h>
#include <hawkeye/blocks/gemm_sm90.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;        // tune: 4, 8, 16
constexpr bool kSplit = true;   // tune: false, true
constexpr int kRecodeRows = 8;  // One per warp.
constexpr int kRecodeLoads = 8;

// A row's top scale maps to 2^6, so 6 becomes 384. Fourteen octaves down, 0.5 becomes 2^-9, the
// smallest e4m3 value. Outside the usual exponents, the row scales could leave FP32's range.
constexpr int kTopShift = 6, kMaxDrop = 14;
constexpr int kLowestUsual = 127 - 50, kHighestUsual = 127 + 50;

// An output may be this many times |a| |w| / sqrt(K), its typical size under random signs.
constexpr float kMaxGrowth = 12;

// The verdict is the last word of the workspace. Anything else there means "redo": decoding
// overwrites it, and never makes this negative NaN.
constexpr uint32_t kFp8Holds = 0xffffffff;

struct RowFacts {
  float scale;
  float limit;  // Two rows' limits multiply to that of their unscaled product. NaN if inexact.
};

struct Workspace {
  uint8_t* operands;  // A and then W, in e4m3 or in BF16.
  RowFacts* rows;     // Behind the e4m3 operands.
  uint32_t* verdict;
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

// The sum of (2 value)^2 over eight codes.
__device__ uint32_t squared_halves(uint32_t codes) {
  const auto look_up = [](uint32_t four) {
    return __byte_perm(0x09040100, 0x90402410, four & 0x7777);
  };
  return __dp4a(look_up(codes), 0x01010101u, __dp4a(look_up(codes >> 16), 0x01010101u, 0u));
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
  if (row >= in.rows[0] + in.rows[1]) return;
  if (row == 0) *work.verdict = kFp8Holds;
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
  const int top = max(kLowestUsual, __reduce_max_sync(kAllLanes, max(tops & 255, tops >> 8 & 255)));

  float squares = top > kHighestUsual ? NAN : 0;
  for (int first = lane_index(); first < pieces; first += 32 * kRecodeLoads, load(first)) {
#pragma unroll
    for (int i = 0; i < kRecodeLoads; ++i) {
      const int piece = first + 32 * i;
      if (piece >= pieces) break;
      const auto [x, y] = words[i];
      const int drop = top - __ldg(scales + piece / 2);
      const uint2 table = tables[min(drop, kMaxDrop)];
      values[piece] = {look_up_signed(x, table), look_up_signed(x >> 16, table),
                       look_up_signed(y, table), look_up_signed(y >> 16, table)};
      const uint32_t halves = squared_halves(x) + squared_halves(y);
      // Zeros are exact under any scale.
      if (halves)
        squares += halves * (drop > kMaxDrop ? NAN : power_of_two(2 * (kTopShift - 1 - drop)));
    }
  }
  squares = warp_sum(squares);
  if (lane_index() == 0) {
    work.rows[row] = {power_of_two(top - 127 - kTopShift),
                      sqrtf(squares * kMaxGrowth * rsqrtf(in.k))};
  }
}

struct Fp8Product
    : Gemm<GemmTuning{.element_bytes = 1, .band = kBand, .segment_steps = 32, .split = kSplit}> {
  Workspace work;

  struct Facts {
    RowFacts row, left, right;
  };

  __device__ Facts fetch(int row, int column) const {
    const float2 down = __ldca(reinterpret_cast<const float2*>(work.rows + row));
    const float4 across = __ldca(reinterpret_cast<const float4*>(work.rows + rows + column));
    return {{down.x, down.y}, {across.x, across.y}, {across.z, across.w}};
  }

  __device__ uint32_t finish(const uint32_t* pair, const Facts& facts) const {
    const auto [x, y] = unpack_bf16(*pair);
    const auto [row, left, right] = facts;
    if (!(fabsf(x) <= row.limit * left.limit && fabsf(y) <= row.limit * right.limit))
      *work.verdict = 0;
    return pack_bf16(x * row.scale * left.scale, y * row.scale * right.scale);
  }
};

__global__ void __launch_bounds__(kDecodeThreads)
    decode_if_needed(const __grid_constant__ Fp4Operands in, const Workspace work) {
  grid_launch_dependents();
  grid_dependency_wait();
  if (__ldcg(work.verdict) == kFp8Holds) return;
  for (int operand = 0; operand < 2; ++operand) {
    for (int64_t span = blockIdx.x; span * kDecodeSpan < in.rows[operand] * in.k;
         span += gridDim.x) {
      decode_span<Mxfp4>(in, operand, span, reinterpret_cast<uint4*>(work.operands));
    }
  }
}

struct Bf16Product : Gemm<GemmTuning{.band = kBand}> {
  const uint32_t* verdict;

  __device__ bool wanted() const { return __ldcg(verdict) != kFp8Holds; }
};

bool read_call(const hawkeye_call* call, Fp4Operands& in) {
  return has_arity(call, 4, 1) && in.read(call, HAWKEYE_U8, Mxfp4::kBlock) &&
         Fp8Product::serves(in.rows[0], in.rows[1], in.k);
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
  // The offset m % 2 aligns W's facts, which the epilogue reads in pairs.
  const Workspace work{.operands = base,
                       .rows = reinterpret_cast<RowFacts*>(base + in.values()) + m % 2,
                       .verdict = reinterpret_cast<uint32_t*>(base + 2 * in.values()) - 1};
  Fp8Product fp8;
  Bf16Product bf16;
  if (!fp8.describe(base, base + m * in.k, out, m, n, in.k) ||
      !bf16.describe(base, base + 2 * m * in.k, out, m, n, in.k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  fp8.work = work;
  bf16.verdict = work.verdict;
  // Split tiles use what is left of the workspace, if they fit.
  const int64_t used = ceil_div(in.values() + (m + n + 1) * sizeof(RowFacts), 128) * 128;
  const bool room = used + gemm_workspace<Fp8Product>(m, n, in.k) < 2 * in.values();

  const LaunchShape rows{.grid = ceil_div(m + n, kRecodeRows), .block = 32 * kRecodeRows};
  const LaunchShape spans{
      .grid = 4 * sm_count(), .block = kDecodeThreads, .overlap_previous = true};
  int error = launch(recode, rows, call, in, work);
  if (!error) error = launch_gemm(fp8, call, room ? base + used : nullptr, true);
  if (!error) error = launch(decode_if_needed, spans, call, in, work);
  return error ? error : launch_gemm(bf16, call, nullptr, true);
}
