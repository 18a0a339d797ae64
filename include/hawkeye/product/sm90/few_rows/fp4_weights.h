// The loop for few rows (mainloop.h) on NVFP4 weights, which it decodes in registers: W crosses the
// bus once, packed. The op's hooks are those of a BF16 product with one weight.
//
// A code's bits, moved to a BF16's sign, lowest two exponent bits and highest fraction bit, are its
// value times 2^-126. One integer product moves two codes, and one BF16 product scales them.
// That gives a thread its values in an order of its own, so A must have its depth in that order
// too.
#ifndef HAWKEYE_PRODUCT_SM90_FEW_ROWS_FP4_WEIGHTS_H
#define HAWKEYE_PRODUCT_SM90_FEW_ROWS_FP4_WEIGHTS_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/product/sm90/few_rows/launch.h>
#include <hawkeye/product/sm90/tiled.h>

namespace hawkeye::families::product::sm90::few_rows {

/// Two e2m1 codes to a byte, low nibble first, and an e4m3 scale for each 16.
struct Nvfp4 {
  static constexpr int kStepDepth = 256;
  /// Decoded values are this much too small, since the largest scale times 2^126 is no BF16.
  static constexpr float kShortfall = 0x1p8f;

  /// The scale in the low byte, as `pair` takes it.
  __device__ static uint32_t factor(uint32_t scale) {
    uint32_t halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(static_cast<uint16_t>(scale)));
    const uint32_t bits = bits_of(unpack<f16>(halves).x * (0x1p126f / kShortfall));
    return __byte_perm(bits, bits, 0x3232);
  }

  /// Codes `index` and `index` + 4 of the eight in a word, in BF16.
  __device__ static uint32_t pair(uint32_t codes, int index, uint32_t factor) {
    const int shift = index % 2 * 4;
    const uint32_t two = codes >> index / 2 * 8 & 0x000f000f << shift;
    return mul_bf16x2(two * (0x1040 >> shift) & 0x81c081c0, factor);
  }

  /// Where A has the partners of `pair(word, index)`, counted in pairs. `word` counts along a line.
  __device__ static int64_t place(int64_t word, int index) {
    return word / 32 * 128 + word % 8 * 16 + 4 * index + word / 8 % 4;
  }
};

/// A thread decodes a quarter of a step of two lines.
template <typename Shape>
class Multiplier<Shape, Nvfp4> {
 public:
  using Sums = float[Shape::kRows / 2];

  __device__ Multiplier(Shared<Shape>& shared, int stages, int steps)
      : shared_(shared), stages_(stages), steps_(steps) {}

  __device__ __forceinline__ void run(Sums& sums) {
#pragma unroll
    for (float& sum : sums) sum = 0;
    fence_registers(sums);
    Position at;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step, at.advance(stages_)) {
      shared_.ring.wait_full(at);
      add_step(sums, shared_.stages() + at.stage * Shape::kStageBytes);
      shared_.ring.release(at.stage);
    }
#pragma unroll
    for (float& sum : sums) sum *= Nvfp4::kShortfall;
  }

 private:
  __device__ __forceinline__ static void add_step(Sums& sums, const uint8_t* stage) {
    const int quarter = lane_index() % 4;
    uint32_t codes[2][8], scales[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const int line = threadIdx.x / 32 * 16 + 8 * h + lane_index() / 4;
#pragma unroll
      for (int i = 0; i < 8; i += 4) {
        const uint4 words =
            *reinterpret_cast<const uint4*>(stage + swizzled_offset(line, 32 * quarter + 4 * i));
        codes[h][i] = words.x, codes[h][i + 1] = words.y;
        codes[h][i + 2] = words.z, codes[h][i + 3] = words.w;
      }
      scales[h] =
          reinterpret_cast<const uint32_t*>(stage + Shape::kScalesOffset)[4 * line + quarter];
    }
    const uint64_t a = descriptor_k_major(shared_address(stage) + Shape::kAOffset);
#pragma unroll
    for (int panel = 0; panel < Shape::kAPanels; ++panel) {  // Each has one scale for this thread.
      uint32_t w[4][4];
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        const uint32_t factor = Nvfp4::factor(scales[h] >> 8 * panel);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          w[i / 2][i % 2 * 2 + h] = Nvfp4::pair(codes[h][2 * panel + i / 4], i % 4, factor);
        }
      }
#pragma unroll
      for (auto& each : w) fence_registers(each);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        wgmma_bf16(sums, w[k], a + (panel * Shape::kAPanelBytes / 16 + 2 * k));
      }
      wgmma_commit();
      wgmma_wait<1>();
    }
    wgmma_wait<0>();
    fence_registers(sums);
  }

  Shared<Shape>& shared_;
  int stages_, steps_;
};

template <int kRows, typename Op>
int run_nvfp4_tiles(const Op& op, const Problem& problem, const hawkeye_call* call) {
  using Shape = few_rows::Shape<Together<Op>, kRows, 2, Nvfp4>;
  const MemberTiles across(Problems{{problem}}, Shape::kColumns);
  const int rows = problem.rows, steps = problem.depth / Shape::kStepDepth;
  Plan plan{1, rows, steps, ceil_div(rows, kRows), across.count()};
  schedule(plan, Shape::kStageBytes, 0);
  // Decoding keeps an SM busy, so blocks share one only where there are more of them than SMs.
  plan.stages = plan.blocks() > sm_count() || is_spread(plan) ? 2 : 4;
  plan.early_steps = 0, plan.tile_rows = min(rows, kRows);
  Arguments<Shape, Op> in{Members<true, Op>(Together(op)), plan, across};
  const auto describe = [&](Source& source, const Matrix& bytes, int64_t width, int box_width,
                            int box_lines, Swizzle swizzle) {
    return encode_tensor_map(source.map, TensorLayout<3>{.data = bytes.data,
                                                         .element_bytes = 1,
                                                         .sizes = {width, problem.columns, 1},
                                                         .box = {box_width, box_lines, 1},
                                                         .swizzle = swizzle,
                                                         .strides = {1, bytes.stride}});
  };
  const bool valid =
      in.members.describe(&problem) &&
      encode<bf16>(in.a.map, problem, problem.a, problem.rows, plan.tile_rows, false) &&
      describe(in.w[0][0], problem.w[0], problem.depth / 2, kStepBytes, kPanelColumns,
               Swizzle::k128B) &&
      describe(in.w[0][1], problem.w[1], problem.depth / 16, Shape::kScaleBytes, Shape::kColumns,
               Swizzle::kNone);
  return valid ? launch_blocks(in, true, call) : HAWKEYE_UNSUPPORTED;
}

/// Whether run_nvfp4 serves it, and is faster than decoding W into memory.
inline bool suits_nvfp4(const Problem& problem) {
  constexpr int kMostDecodedRows = 256;
  return serves(problem) && problem.batch == 1 && problem.rows <= kMostDecodedRows &&
         problem.depth % Nvfp4::kStepDepth == 0;
}

/// w[0] has the codes and w[1] the scales, with strides in bytes. A is in the order of
/// Nvfp4::place.
template <typename Op>
int run_nvfp4(const Op& op, const Problem& problem, const hawkeye_call* call) {
  static_assert(kSame<typename Op::Operand, bf16> && Op::kWeights == 1);
  if (!suits_nvfp4(problem)) return HAWKEYE_UNSUPPORTED;
  return problem.rows <= 16 ? run_nvfp4_tiles<16>(op, problem, call)
                            : run_nvfp4_tiles<64>(op, problem, call);
}

}  // namespace hawkeye::families::product::sm90::few_rows

#endif
