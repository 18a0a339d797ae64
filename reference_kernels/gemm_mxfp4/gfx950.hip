// MXFP4 matrix product on MI350, for any M, N a multiple of 8 and K a multiple of 128.
// Compiled only: it has not run on this chip, and its knobs are not tuned.
// signature: uint8[M,P], uint8[M,S], uint8[N,P], uint8[N,S] -> bfloat16[M,N]
//
// The mainloop of product/gfx950/mainloop.h on block-scaled 16 x 16 x 128 MFMAs. A first launch
// arranges the scales as the lanes need them: 64 words for 64 rows and 128 values of K. Byte i of
// word l is the scale of row 16i + l % 16 and block l / 16, so one register serves four operands.
//
// Where K ends in the middle of a step, both operands' scales there are 2^-127, which rounds
// whatever was copied to zero.
#include <hawkeye/product/gfx950/mainloop.h>
#include <hawkeye/product/quantized_matmul.h>

using namespace hawkeye;
using gfx950::Tile;

namespace {

constexpr int kBand = 4;  // tune: 2, 4, 8

using Problem = Fp4Matmul<Mxfp4>;

// The workspace is [group of 64 rows of a, then of w][half of a step][lane].
struct Arrangement {
  int a_groups, w_groups, halves;

  explicit Arrangement(const Problem& p)
      : a_groups(ceil_div(p.m, 64)),
        w_groups(ceil_div(p.n, 64)),
        halves(2 * static_cast<int>(ceil_div(p.row_bytes, kStepBytes))) {}

  __host__ __device__ size_t first_word(int group, int half) const {
    return (size_t(group) * halves + half) * kWaveLanes;
  }
};

// Each wave fills one step for one group.
__global__ void arrange_scales(Problem p, Arrangement layout, uint32_t* words) {
  const int group = blockIdx.x, lane = lane_index();
  const bool of_a = group < layout.a_groups;
  const int first_row = (of_a ? group : group - layout.a_groups) * 64, rows = of_a ? p.m : p.n;
  const uint8_t* scales = of_a ? p.a_scales : p.w_scales;
  for (int half = 2 * blockIdx.y; half < 2 * int(blockIdx.y) + 2; ++half) {
    const int block = 4 * half + lane / 16;
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) {
      const int row = first_row + 16 * i + lane % 16;
      if (row < rows && block < p.blocks()) {
        word |= uint32_t{scales[row * p.blocks() + block]} << 8 * i;
      }
    }
    words[layout.first_word(group, half) + lane] = word;
  }
}

struct Product : gfx950::Gemm {
  struct StagedScales {
    uint32_t a[4][2][kWaveLanes], w[4][2][kWaveLanes];
  };
  struct Scales {
    uint32_t a[2][2], w[2];
  };

  const uint32_t* words;
  Arrangement layout;

  __device__ void copy_scales(StagedScales& staged, const Tile& tile, int step) const {
    const auto copy = [&](uint32_t* to, int group, int half) {
      global_load_lds<4>(to, words + layout.first_word(group, 2 * step + half), 4 * lane_index());
    };
    const int wave = wave_index();
    copy(staged.a[wave / 2][wave % 2], min(tile.row / 64 + wave / 2, layout.a_groups - 1),
         wave % 2);
    if (!gfx950::is_upper_wave()) return;
    const int group = layout.a_groups + min(tile.column / 64 + wave, layout.w_groups - 1);
    for (int half = 0; half < 2; ++half) copy(staged.w[wave][half], group, half);
  }

  __device__ static Scales read_scales(const StagedScales& staged) {
    Scales scales;
    for (int half = 0; half < 2; ++half) {
      scales.w[half] = staged.w[Tile::wave_column() / 64][half][lane_index()];
      for (int group = 0; group < 2; ++group) {
        scales.a[group][half] = staged.a[Tile::wave_row() / 64 + group][half][lane_index()];
      }
    }
    return scales;
  }

  // The instruction takes its choice of byte as a constant, so the loop is a recursion.
  template <int kIndex = 0>
  __device__ static void multiply(Tile& tile, const Tile::Operands& operands,
                                  const Scales& scales) {
    constexpr int kHalf = kIndex / 32, kRow = kIndex / 4 % 8, kColumn = kIndex % 4;
    mfma_mxfp4<kColumn, kRow % 4>(tile.d[kRow][kColumn], operands.w[kColumn][kHalf],
                                  operands.a[kRow][kHalf], scales.w[kHalf],
                                  scales.a[kRow / 4][kHalf]);
    if constexpr (kIndex < 63) multiply<kIndex + 1>(tile, operands, scales);
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  const Arrangement layout(Problem::of(call));
  return sizeof(uint32_t) * layout.first_word(layout.a_groups + layout.w_groups, 0);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  const Problem p = Problem::of(call);
  if (!gfx950::serves(p, kStepBytes / 2)) return HAWKEYE_UNSUPPORTED;
  const Arrangement layout(p);
  auto* words = static_cast<uint32_t*>(call->workspace);
  const dim3 grid(layout.a_groups + layout.w_groups, layout.halves / 2);
  if (const int error = launch(arrange_scales, {grid, kWaveLanes}, call, p, layout, words)) {
    return error;
  }
  return gfx950::launch_gemm<kBand>(p, Product{{}, words, layout}, call);
}
