// 3x3 convolution by Winograd's F(2, 3) down the image: two output rows cost four products, not
// six. With input rows d0..d3 and filter rows g0..g2, each product being a 1x3 convolution:
//
//   sum   = (d1 + d2) (g0 + g1 + g2) / 2      upper row = sum + diff + (d0 - d2) g0
//   diff  = (d2 - d1) (g0 - g1 + g2) / 2      lower row = sum - diff + (d3 - d1) g2
//
// The four run one after another through one accumulator, as implicit matrix products whose rows
// are "sites": pairs of pixels, one above the other. Sites are numbered along image rows with one
// extra site of zeros between rows, so a horizontal tap is the same tile of A, read one row further
// on.
//
// A small kernel combines the filter rows. In the main one, persistent and in clusters of two, one
// thread loads (W by multicast, pixels by im2col), three warps combine pixel rows in shared memory,
// and two warpgroups multiply. A finished row waits in registers and is stored during the next
// product. signature: bfloat16[B,H,W,C], bfloat16[N,3,3,C], bfloat16[N] -> bfloat16[B,H,W,N]
#include <hawkeye/blocks/multicast_stages.h>
#include <hawkeye/blocks/shapes.h>
#include <hawkeye/blocks/tile_order.h>
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/sm90/tma_im2col.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

using namespace hawkeye;

namespace {

constexpr bool kBaseOffset = false;
constexpr int kForceN = 0;
constexpr int kCluster = 2, kThreads = 3 * kWarpgroupThreads, kConsumerWarps = 8,
              kCombinerWarps = 3;
constexpr int kTileSites = 128, kTaps = 3, kBoxSites = kTileSites + kTaps - 1;
constexpr int kGroupChannels = 64, kRowBytes = 128;  // A group is three steps, one per tap.
constexpr uint32_t kOnes = 0x3f803f80, kMinusOnes = 0xbf80bf80;

enum Product { kSum, kDiff, kUpper, kLower, kProducts };

struct Problem {
  CUtensorMap x, filters;
  const uint16_t* bias;
  uint16_t* out;
  uint32_t batch, height, width, groups, out_channels;
  uint32_t column_tiles, tiles;  // A tile here is a cluster's.
};

struct Site {
  uint32_t image, y, x;  // Of the upper pixel; x == width between rows.
};

__device__ Site locate(const Problem& p, uint32_t site) {
  const uint32_t row = site / (p.width + 1), rows = (p.height + 1) / 2;
  return {row / rows, row % rows * 2, site % (p.width + 1)};
}

__device__ uint32_t first_site(const Problem& p, uint32_t tile) {
  return (tile / p.column_tiles * kCluster + blockIdx.x % kCluster) * kTileSites;
}

// filters[N, product, group, tap, 64]. Within 32 output channels, rows are shuffled so that the
// eight accumulator columns of one thread are adjacent channels: one 16-byte store.
__global__ void combine_filters(const uint32_t* w, uint32_t* filters, uint32_t groups) {
  constexpr uint32_t kPairs = kGroupChannels / 2;
  grid_launch_dependents();
  const size_t n = blockIdx.x, row = (n & ~size_t{30}) | (n & 6) << 2 | (n & 24) >> 2;
  const uint32_t filter_row = kTaps * groups * kPairs;
  for (uint32_t i = threadIdx.x; i < filter_row; i += blockDim.x) {
    const uint32_t tap = i / kPairs % kTaps, group = i / kPairs / kTaps;
    const uint32_t* from = w + n * 3 * filter_row + (tap * groups + group) * kPairs + i % kPairs;
    const uint32_t top = from[0], bottom = from[2 * filter_row];
    const float2 g0 = unpack_bf16(top), g1 = unpack_bf16(from[filter_row]),
                 g2 = unpack_bf16(bottom);
    uint32_t* to = filters + row * kProducts * filter_row + i;
    to[kSum * filter_row] = pack_bf16((g0.x + g1.x + g2.x) / 2, (g0.y + g1.y + g2.y) / 2);
    to[kDiff * filter_row] = pack_bf16((g0.x - g1.x + g2.x) / 2, (g0.y - g1.y + g2.y) / 2);
    to[kUpper * filter_row] = top;
    to[kLower * filter_row] = bottom;
  }
}

template <int kTileN>
struct Shared {
  static constexpr int kPixelStages = kTileN == 256 ? 2 : 3;
  static constexpr int kFilterStages = kTileN == 256 ? 4 : kTileN == 192 ? 5 : 7;
  struct alignas(1024) Pixels {
    uint4 pieces[kBoxSites * kRowBytes / 16];
  };

  Pixels pixels[kPixelStages][2];  // Two input rows; their combination replaces the first.
  uint8_t filters[kFilterStages][kTileN * kRowBytes];
  MulticastStages<kFilterStages, kCluster, kConsumerWarps> filter_stages;
  // A pixel stage goes round: the loader, the combiner warps, the consumer warps.
  Mbarrier loaded[kPixelStages], combined[kPixelStages], used[kPixelStages];
};

template <int kTileN>
__device__ void load(const Problem& p, Shared<kTileN>& shared) {
  const int half = blockIdx.x % kCluster;
  Ring<Shared<kTileN>::kPixelStages> pixel_at;
  Ring<Shared<kTileN>::kFilterStages> filter_at;
  for (uint32_t tile = blockIdx.x / kCluster; tile < p.tiles; tile += gridDim.x / kCluster) {
    const Site site = locate(p, first_site(p, tile));
    const int filter = tile % p.column_tiles * kTileN + half * kTileN / 2;
    int k = 0;
#pragma unroll 1
    for (int product = 0; product < kProducts; ++product) {
      // One hexadecimal digit per product, kSum last.
      const int input_rows[2] = {0x3021 >> 4 * product & 3, 0x1212 >> 4 * product & 3};
#pragma unroll 1
      for (int group = 0; group < p.groups; ++group, pixel_at.advance()) {
        Mbarrier& loaded = shared.loaded[pixel_at.stage];
        shared.used[pixel_at.stage].wait(pixel_at.phase ^ 1);
        loaded.arrive_expect_tx(2 * kBoxSites * kRowBytes);
        for (int i = 0; i < 2; ++i) {
          tma_load_im2col(
              shared_address(&shared.pixels[pixel_at.stage][i]), p.x,
              {group * kGroupChannels, int(site.x) - 1, int(site.y) - 1, int(site.image)}, 0,
              input_rows[i], loaded);
        }
        if (k == 0) grid_dependency_wait();  // For combine_filters.
#pragma unroll 1
        for (int tap = 0; tap < kTaps; ++tap, k += kGroupChannels, filter_at.advance()) {
          Mbarrier& full = shared.filter_stages.acquire(filter_at, kTileN * kRowBytes);
          tma_load_multicast(
              shared_address(shared.filters[filter_at.stage]) + half * kTileN / 2 * kRowBytes,
              p.filters, {k, filter}, full, 0b11);
        }
      }
    }
  }
  shared.filter_stages.drain(filter_at);
}

// Both rows have the same swizzle, so this works piece by piece and ignores it.
template <int kTileN>
__device__ void combine_pixels(const Problem& p, Shared<kTileN>& shared) {
  constexpr int kPieces = kBoxSites * kRowBytes / 16, kStride = 32 * kCombinerWarps;
  Ring<Shared<kTileN>::kPixelStages> at;
  for (uint32_t tile = blockIdx.x / kCluster; tile < p.tiles; tile += gridDim.x / kCluster) {
    for (uint32_t count = 0; count < kProducts * p.groups; ++count, at.advance()) {
      const uint32_t sign = count < p.groups ? kOnes : kMinusOnes;
      uint4* __restrict__ first = shared.pixels[at.stage][0].pieces + (threadIdx.x - 32);
      const uint4* __restrict__ second = shared.pixels[at.stage][1].pieces + (threadIdx.x - 32);
      shared.loaded[at.stage].wait(at.phase);
#pragma unroll
      for (int i = 0; i < kPieces; i += kStride) {
        if (i + kStride > kPieces && i + threadIdx.x - 32 >= kPieces) break;
        const uint4 a = first[i], b = second[i];
        first[i] = {fma_bf16x2(b.x, sign, a.x), fma_bf16x2(b.y, sign, a.y),
                    fma_bf16x2(b.z, sign, a.z), fma_bf16x2(b.w, sign, a.w)};
      }
      fence_proxy_async();
      __syncwarp();
      if (lane_index() == 0) shared.combined[at.stage].arrive();
    }
  }
}

__device__ uint32_t add_relu(uint32_t pair, uint32_t bias) {
  asm("fma.rn.relu.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(kOnes), "r"(bias));
  return pair;
}

// These two are PTX, and write `pair` under a condition that ptxas cannot see is true, to keep
// every value in its register. Given the freedom, it runs out of registers while renaming them.

// pair, (x, y) = pair - (x, y), pair + (x, y)
__device__ void butterfly(uint32_t& pair, float& x, float& y, uint32_t nonzero) {
  asm volatile(
      "{.reg .pred p; .reg .b32 low, high, u, v; setp.ne.u32 p, %3, 0;\n"
      "shl.b32 low, %0, 16; and.b32 high, %0, 0xffff0000;\n"
      "sub.f32 u, low, %1; sub.f32 v, high, %2; @p cvt.rn.bf16x2.f32 %0, v, u;\n"
      "add.f32 %1, %1, low; add.f32 %2, %2, high;}"
      : "+r"(pair), "+f"(x), "+f"(y)
      : "r"(nonzero));
}

// pair, (x, y) = (x, y), pair
__device__ void exchange(uint32_t& pair, float& x, float& y, uint32_t nonzero) {
  asm volatile(
      "{.reg .pred p; .reg .b32 packed; setp.ne.u32 p, %3, 0; cvt.rn.bf16x2.f32 packed, %2, %1;\n"
      "shl.b32 %1, %0, 16; and.b32 %2, %0, 0xffff0000; @p mov.b32 %0, packed;}"
      : "+r"(pair), "+f"(x), "+f"(y)
      : "r"(nonzero));
}

// A thread's share of a tile in BF16: a partial sum, or a finished row on its way out.
template <int kTileN>
struct Held {
  static constexpr int kPairs = kTileN / 4, kStores = kTileN / 32;

  uint32_t pairs[kPairs];
  int pixel[2];  // Of the thread's two sites; -1 for none.
  uint32_t channel;

  __device__ void aim(const Problem& p, uint32_t tile, uint32_t down) {
    channel = tile % p.column_tiles * kTileN + lane_index() % 4 * 8;
    for (int h = 0; h < 2; ++h) {
      const Site site =
          locate(p, first_site(p, tile) + (threadIdx.x / 32 - 4) * 16 + lane_index() / 4 + 8 * h);
      const bool real =
          tile < p.tiles && site.image < p.batch && site.y + down < p.height && site.x < p.width;
      pixel[h] = real ? int((site.image * p.height + site.y + down) * p.width + site.x) : -1;
    }
  }

  // 32 channels of both sites. `j` is a constant after unrolling.
  __device__ void store(const Problem& p, int j) const {
    const uint4 bias = __ldg(reinterpret_cast<const uint4*>(p.bias + channel) + 4 * j);
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const uint32_t* from = &pairs[8 * j + h];
      if (pixel[h] < 0) continue;
      __stcs(reinterpret_cast<uint4*>(p.out + size_t(pixel[h]) * p.out_channels + channel) + 4 * j,
             {add_relu(from[0], bias.x), add_relu(from[2], bias.y), add_relu(from[4], bias.z),
              add_relu(from[6], bias.w)});
    }
  }
};

template <int kTileN>
__device__ void multiply(const Problem& p, Shared<kTileN>& shared) {
  constexpr int kPairs = Held<kTileN>::kPairs, kStores = Held<kTileN>::kStores;
  constexpr int kStoreSteps = 2 * kTaps;  // A product has at least two groups.
  constexpr uint32_t kNoTile = ~0u;
  const uint64_t pixels =
      descriptor_k_major(shared_address(shared.pixels) + (warpgroup_index() - 1) * 64 * kRowBytes);
  const uint64_t filters = descriptor_k_major(shared_address(shared.filters));
  Ring<Shared<kTileN>::kPixelStages> pixel_at;
  Ring<Shared<kTileN>::kFilterStages> filter_at;
  uint32_t last_pixels = 0, last_filters = 0;
  float d[kTileN / 2];
  Held<kTileN> held;

  const auto release = [&](bool pixels_too) {
    shared.filter_stages.release(last_filters);
    if (pixels_too && lane_index() == 0) shared.used[last_pixels].arrive();
  };
  // One product. Meanwhile, kSum stores the lower row of `held_tile`, and kLower its upper row.
  const auto run = [&](Product product, uint32_t held_tile) {
    const bool storing = product == kSum || product == kLower;
    fence_registers(d);
#pragma unroll 1
    for (uint32_t group = 0; group < p.groups; ++group, pixel_at.advance()) {
      shared.combined[pixel_at.stage].wait(pixel_at.phase);
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap, filter_at.advance()) {
        // The swizzle follows address bits, so a descriptor may start on any row.
        const uint64_t a = pixels +
                           (pixel_at.stage * sizeof(shared.pixels[0]) + tap * kRowBytes) / 16 +
                           (kBaseOffset ? uint64_t(tap) << 49 : 0);
        const uint64_t b = filters + filter_at.stage * sizeof(shared.filters[0]) / 16;
        const bool first = group == 0 && tap == 0;
        shared.filter_stages.wait_full(filter_at);
        wgmma_fence();
#pragma unroll
        for (int k = 0; k < kRowBytes / 16; k += 2)
          wgmma_bf16(d, a + k, b + k, product >= kUpper || !first || k > 0);
        wgmma_commit();
        wgmma_wait<1>();
        if (!first) release(tap == 0);
        last_filters = filter_at.stage;
        last_pixels = pixel_at.stage;
        if (storing && first) held.aim(p, held_tile, product == kSum);
#pragma unroll
        for (int j = 0; j < kStores; ++j) {
          const int step = (j + 1) * kStoreSteps / (kStores + 1);
          if (storing && step % kTaps == tap && step / kTaps == group) held.store(p, j);
        }
      }
    }
    wgmma_wait<0>();
    fence_registers(d);
    release(true);
  };
  const auto hold_accumulator = [&] {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) held.pairs[i] = pack_bf16(d[2 * i], d[2 * i + 1]);
  };

  uint32_t previous = kNoTile;
  for (uint32_t tile = blockIdx.x / kCluster; tile < p.tiles; tile += gridDim.x / kCluster) {
    run(kSum, previous);
    hold_accumulator();
    run(kDiff, kNoTile);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) butterfly(held.pairs[i], d[2 * i], d[2 * i + 1], p.groups);
    run(kUpper, kNoTile);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) exchange(held.pairs[i], d[2 * i], d[2 * i + 1], p.groups);
    run(kLower, tile);
    hold_accumulator();
    previous = tile;
  }
  held.aim(p, previous, 1);
#pragma unroll
  for (int j = 0; j < kStores; ++j) held.store(p, j);
}

template <int kTileN>
__global__ void __launch_bounds__(kThreads, 1) convolve(const __grid_constant__ Problem p) {
  auto& shared = dynamic_shared<Shared<kTileN>>();
  if (threadIdx.x == 0) {
    prefetch_tensor_map(p.x);
    prefetch_tensor_map(p.filters);
    shared.filter_stages.init();
    for (int stage = 0; stage < shared.kPixelStages; ++stage) {
      shared.loaded[stage].init(1);
      shared.combined[stage].init(kCombinerWarps);
      shared.used[stage].init(kConsumerWarps);
    }
    fence_mbarrier_init();
  }
  cluster_sync_relaxed();
  if (warpgroup_index() == 0) {
    setmaxnreg_decrease<40>();
    if (warp_index() > 0) {
      combine_pixels(p, shared);
    } else if (elect_one()) {
      load(p, shared);
    }
  } else {
    setmaxnreg_increase<232>();
    multiply(p, shared);
  }
}

int64_t site_count(const hawkeye_tensor& x) {
  return x.shape[0] * ceil_div(x.shape[1], 2) * (x.shape[2] + 1);
}

bool serves(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return false;
  const hawkeye_tensor& x = call->in[0];
  const int64_t channels = x.shape[3], n = call->in[1].shape[0];
  return is(x, HAWKEYE_BF16, 4) && has_shape(call->in[1], HAWKEYE_BF16, {n, 3, 3, channels}) &&
         has_shape(call->in[2], HAWKEYE_BF16, {n}) &&
         has_shape(call->out[0], HAWKEYE_BF16, {x.shape[0], x.shape[1], x.shape[2], n}) &&
         element_count(x) > 0 && n > 0 && channels % 128 == 0 && n % 128 == 0 &&
         site_count(x) < 1 << 29;
}

// kTileN divides the output channels.
template <int kTileN>
int launch_convolution(const hawkeye_call* call) {
  const hawkeye_tensor &x = call->in[0], &w = call->in[1];
  Problem p{.bias = data<uint16_t>(call->in[2]), .out = data<uint16_t>(call->out[0])};
  p.batch = x.shape[0];
  p.height = x.shape[1];
  p.width = x.shape[2];
  p.groups = x.shape[3] / kGroupChannels;
  p.out_channels = w.shape[0];
  p.column_tiles = p.out_channels / kTileN;
  p.tiles = ceil_div(site_count(x), kCluster * kTileSites) * p.column_tiles;
  // A run starts each row at x = -1, the site of zeros, and takes every other y from -1.
  const Im2colLayout pixels{x.data,    p.batch,  p.height, p.width, x.shape[3],
                            kBoxSites, {-1, -1}, {0, -1},  {1, 2}};
  const TensorLayout<2> filters{call->workspace,
                                2,
                                {kProducts * kTaps * x.shape[3], p.out_channels},
                                {kGroupChannels, kTileN / 2}};
  if (!encode_tensor_map(p.x, pixels) || !encode_tensor_map(p.filters, filters))
    return HAWKEYE_UNSUPPORTED;

  LaunchShape shape{.block = kThreads,
                    .shared_bytes = sizeof(Shared<kTileN>),
                    .cluster = kCluster,
                    .overlap_previous = true};
  shape.grid = persistent_grid(convolve<kTileN>, shape, p.tiles);
  const int error = launch(combine_filters, {.grid = p.out_channels, .block = 384}, call,
                           data<uint32_t>(w), static_cast<uint32_t*>(call->workspace), p.groups);
  return error ? error : launch(convolve<kTileN>, shape, call, p);
}

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return serves(call) ? element_count(call->in[1]) / 3 * kProducts * sizeof(uint16_t) : 0;
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!serves(call)) return HAWKEYE_UNSUPPORTED;
  const int64_t n = call->in[1].shape[0];
  if (n % 256 == 0 && !kForceN) return launch_convolution<256>(call);
  return n % 192 == 0 ? launch_convolution<192>(call) : launch_convolution<128>(call);
}
