// BF16 matrix product on mma.sync. A block owns a 128x256 tile, and each of its eight warps 64x64
// of it. cp.async fills a ring of swizzled stages, and fragments are read one K slice ahead of the
// MMAs that use them, across the block's one barrier per step, so the tensor cores never wait for
// either.
// signature: bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]
#include <hawkeye/cuda/shared.h>
#include <hawkeye/cuda/warp.h>
#include <hawkeye/pipeline/tile_order.h>
#include <hawkeye/shapes.h>
#include <hawkeye/sm80/cp_async.h>
#include <hawkeye/sm80/mma.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 16;  // tune: 4, 8, 16
constexpr int kTileM = 128, kTileN = 256, kThreads = 256;

struct Problem {
  const uint8_t* a;
  const uint8_t* w;
  uint16_t* out;
  int m, n;
  int64_t row_bytes;  // Of a and of w.
};

// A stage is the tile's rows of A and then of W, one swizzle width of K each. The wide form takes
// 144 KiB; the narrow one fits the 99 KiB of sm_86 and sm_89.
template <Swizzle kSwizzle>
struct Layout {
  static constexpr int kStepBytes = static_cast<int>(kSwizzle);
  static constexpr int kStages = kSwizzle == Swizzle::k128B ? 3 : 4;
  static constexpr int kStageBytes = (kTileM + kTileN) * kStepBytes;
  static constexpr int kBytes = kStages * kStageBytes;
};

// One warp's operands for 16 values of K.
struct Fragments {
  uint32_t a[4][4], w[4][4];
};

// Through shared memory, so that a warp writes whole lines.
__device__ void store(const Problem& p, const float (&d)[4][8][4], uint8_t* staging, int row,
                      int column) {
  const int lane = lane_index();
#pragma unroll
  for (int i = 0; i < 8; ++i) {
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const float* pair = &d[i / 2][j][i % 2 * 2];
      *reinterpret_cast<uint32_t*>(staging +
                                   swizzled_offset(8 * i + lane / 4, 16 * j + lane % 4 * 4)) =
          pack_bf16(pair[0], pair[1]);
    }
  }
  __syncwarp();
  if (column >= p.n) return;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int r = 4 * i + lane / 8;
    if (row + r >= p.m) break;
    *reinterpret_cast<uint4*>(p.out + int64_t{row + r} * p.n + column + lane % 8 * 8) =
        *reinterpret_cast<const uint4*>(staging + swizzled_offset(r, lane % 8 * 16));
  }
}

template <Swizzle kSwizzle>
__global__ void __launch_bounds__(kThreads, 1) multiply(const Problem p) {
  using L = Layout<kSwizzle>;
  constexpr int kSlices = L::kStepBytes / 32;
  constexpr int kCopyRows = kThreads * 16 / L::kStepBytes, kCopies = (kTileM + kTileN) / kCopyRows;
  uint8_t* shared = dynamic_shared<uint8_t[L::kBytes]>();
  const uint32_t base = shared_address(shared);
  const TilePosition tile =
      banded_tile<kBand>(blockIdx.x, ceil_div(p.m, kTileM), ceil_div(p.n, kTileN));
  const int row = tile.row * kTileM, column = tile.column * kTileN;
  const int lane = lane_index(), warp = warp_index(), warp_row = warp / 4 * 64,
            warp_column = warp % 4 * 64;
  const int steps = static_cast<int>(p.row_bytes / L::kStepBytes);

  // Starts this thread's copies [first, end) of a step. What is out of bounds is left as it was: it
  // only reaches outputs that are not stored.
  const int copy_row = threadIdx.x * 16 / L::kStepBytes,
            copy_byte = threadIdx.x * 16 % L::kStepBytes;
  const uint32_t copy_to = base + swizzled_offset<kSwizzle>(copy_row, copy_byte);
  const uint8_t* a = p.a + (row + copy_row) * p.row_bytes + copy_byte;
  const uint8_t* w = p.w + (column + copy_row) * p.row_bytes + copy_byte;
  const auto copy = [&](int step, int stage, int first, int end) {
#pragma unroll
    for (int i = first; i < end; ++i) {
      const bool of_a = i * kCopyRows < kTileM;
      const int r = i * kCopyRows - (of_a ? 0 : kTileM);
      if (step < steps && r < (of_a ? p.m - row : p.n - column) - copy_row) {
        cp_async_16(copy_to + stage * L::kStageBytes + i * kCopyRows * L::kStepBytes,
                    (of_a ? a : w) + r * p.row_bytes + step * L::kStepBytes);
      }
    }
    if (end == kCopies) cp_async_commit();
  };
  const auto read = [&](Fragments& to, int stage, int slice) {
    const uint32_t a_at =
        swizzled_offset<kSwizzle>(warp_row + lane % 16, 32 * slice + lane / 16 * 16);
    // For W, matrices 0 and 1 are the two halves of K, so that an MMA takes adjacent registers.
    const uint32_t w_at = swizzled_offset<kSwizzle>(kTileM + warp_column + lane / 16 * 8 + lane % 8,
                                                    32 * slice + lane / 8 % 2 * 16);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t rows = base + stage * L::kStageBytes + 16 * i * L::kStepBytes;
      ldmatrix_x4(to.a[i], rows + a_at);
      ldmatrix_x4(to.w[i], rows + w_at);
    }
  };

  float d[4][8][4] = {};
  Fragments fragments[2];
#pragma unroll
  for (int step = 0; step < L::kStages - 1; ++step) copy(step, step, 0, kCopies);
  cp_async_wait<L::kStages - 2>();
  __syncthreads();
  read(fragments[0], 0, 0);
#pragma unroll 1
  for (int step = 0, stage = 0, free_stage = L::kStages - 1; step < steps; ++step) {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      if (slice == kSlices - 1) {  // Everyone has read this stage, and the next has landed.
        cp_async_wait<L::kStages - 2>();
        __syncthreads();
        free_stage = stage;
        stage = stage + 1 == L::kStages ? 0 : stage + 1;
      }
      read(fragments[(slice + 1) % 2], stage, (slice + 1) % kSlices);
      if (slice < kSlices - 1) {
        constexpr int kShare = kCopies / (kSlices - 1);
        copy(step + L::kStages - 1, free_stage, slice * kShare, (slice + 1) * kShare);
      }
      const Fragments& f = fragments[slice % 2];
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const uint32_t* b = &f.w[i / 8][i / 4 % 2 * 2];
        mma_m16n8k16_bf16(d[i % 4][i / 4], f.a[i % 4], b[0], b[1]);
      }
    }
  }
  __syncthreads();  // The last step read ahead.
  store(p, d, shared + warp * 64 * 128, row + warp_row, column + warp_column);
}

template <Swizzle kSwizzle>
int launch_product(const Problem& p, const hawkeye_call* call) {
  const unsigned tiles = ceil_div(p.m, kTileM) * ceil_div(p.n, kTileN);
  return launch(multiply<kSwizzle>,
                {.grid = tiles, .block = kThreads, .shared_bytes = Layout<kSwizzle>::kBytes}, call,
                p);
}

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 2, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &a = call->in[0], &w = call->in[1], &out = call->out[0];
  const int64_t m = a.shape[0], n = w.shape[0], k = a.shape[1];
  if (!has_shape(a, HAWKEYE_BF16, {m, k}) || !has_shape(w, HAWKEYE_BF16, {n, k}) ||
      !has_shape(out, HAWKEYE_BF16, {m, n}) || !is_product_size(m, n, k)) {
    return HAWKEYE_UNSUPPORTED;
  }
  const Problem p{data<uint8_t>(a),    data<uint8_t>(w),    data<uint16_t>(out),
                  static_cast<int>(m), static_cast<int>(n), 2 * k};
  int device = 0, room = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  return room >= Layout<Swizzle::k128B>::kBytes ? launch_product<Swizzle::k128B>(p, call)
                                                : launch_product<Swizzle::k64B>(p, call);
}
