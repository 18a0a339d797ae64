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
// product.
// signature: bfloat16[B,H,W,C], bfloat16[N,3,3,C], bfloat16[N] -> bfloat16[B,H,W,N]
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/launch.h>
#include <hawkeye/pipeline/stages.h>
#include <hawkeye/shapes.h>
#include <hawkeye/sm90/tma_im2col.h>
#include <hawkeye/sm90/warpgroup.h>
#include <hawkeye/sm90/wgmma.h>

using namespace hawkeye;

namespace {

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
  int image, y, x;  // Of the upper pixel; x == width between rows.
};

__device__ Site locate(const Problem& p, uint32_t site) {
  const uint32_t row = site / (p.width + 1), rows = (p.height + 1) / 2;
  return {int(row / rows), int(row % rows * 2), int(site % (p.width + 1))};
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
  static constexpr int kPixelStages = kTileN == 128 ? 4 : 3;
  static constexpr int kFilterStages = kTileN == 256 ? 4 : kTileN == 192 ? 5 : 6;
  struct alignas(1024) Pixels {
    uint4 pieces[kBoxSites * kRowBytes / 16];
  };

  Pixels pixels[kPixelStages];      // One input row, then its combination with another.
  Pixels others[kPixelStages - 1];  // The other row, which is free as soon as it is combined.
  uint8_t filters[kFilterStages][kTileN * kRowBytes];
  StageRing<kFilterStages, kConsumerWarps, kCluster> filter_stages;
  // A pixel stage goes round: the loader, the combiner warps, the consumer warps.
  Mbarrier loaded[kPixelStages], combined[kPixelStages], used[kPixelStages];
};

// Loads the pixels of one group after another, through all of the block's tiles.
template <int kTileN>
class PixelLoader {
 public:
  __device__ void load_next(const Problem& p, Shared<kTileN>& shared) {
    if (tile_ >= p.tiles) return;
    if (product_ == 0 && group_ == 0) site_ = locate(p, first_site(p, tile_));
    const auto at = Stage::after(count_), last_with_other = Stage::after(count_ + 1);
    shared.used[at.stage].wait(at.phase ^ 1);
    shared.combined[last_with_other.stage].wait(last_with_other.phase ^ 1);
    Mbarrier& loaded = shared.loaded[at.stage];
    loaded.arrive_expect_tx(2 * kBoxSites * kRowBytes);
    const int start[] = {group_ * kGroupChannels, site_.x - 1, site_.y - 1, site_.image};
    // Which of d0..d3: one hexadecimal digit per product, kSum last.
    tma_load_im2col(shared_address(&shared.pixels[at.stage]), p.x, start, 0,
                    0x3021 >> 4 * product_ & 3, loaded);
    tma_load_im2col(shared_address(&shared.others[count_ % (kStages - 1)]), p.x, start, 0,
                    0x1212 >> 4 * product_ & 3, loaded);
    ++count_;
    if (++group_ < p.groups) return;
    group_ = 0;
    product_ = (product_ + 1) % kProducts;
    if (product_ == 0) tile_ += gridDim.x / kCluster;
  }

 private:
  static constexpr int kStages = Shared<kTileN>::kPixelStages;
  using Stage = Ring<kStages>;

  uint32_t tile_ = blockIdx.x / kCluster, count_ = 0;
  int product_ = 0, group_ = 0;
  Site site_;
};

template <int kTileN>
__device__ void load(const Problem& p, Shared<kTileN>& shared) {
  const int half = blockIdx.x % kCluster;
  PixelLoader<kTileN> pixels;
  Ring<Shared<kTileN>::kFilterStages> at;
  pixels.load_next(p, shared);  // Pixels stay a group ahead, to leave time for combining.
  grid_dependency_wait();       // For combine_filters.
  for (uint32_t tile = blockIdx.x / kCluster; tile < p.tiles; tile += gridDim.x / kCluster) {
    const int filter = tile % p.column_tiles * kTileN + half * kTileN / 2;
#pragma unroll 1
    for (int step = 0; step < kProducts * p.groups * kTaps; ++step, at.advance()) {
      Mbarrier& full = shared.filter_stages.acquire(at, kTileN * kRowBytes);
      tma_load_multicast(shared_address(shared.filters[at.stage]) + half * kTileN / 2 * kRowBytes,
                         p.filters, {step * kGroupChannels, filter}, full, 0b11);
      if (step % kTaps == 0) pixels.load_next(p, shared);
    }
  }
  shared.filter_stages.drain(at);
}

// Both rows have the same swizzle, so this works piece by piece and ignores it.
template <int kTileN>
__device__ void combine_pixels(const Problem& p, Shared<kTileN>& shared) {
  constexpr int kPieces = kBoxSites * kRowBytes / 16, kStride = 32 * kCombinerWarps;
  Ring<Shared<kTileN>::kPixelStages> at;
  Ring<Shared<kTileN>::kPixelStages - 1> other;
  for (uint32_t tile = blockIdx.x / kCluster; tile < p.tiles; tile += gridDim.x / kCluster) {
    for (uint32_t count = 0; count < kProducts * p.groups; ++count, at.advance(), other.advance()) {
      const uint32_t sign = count < p.groups ? kOnes : kMinusOnes;
      uint4* __restrict__ first = shared.pixels[at.stage].pieces + (threadIdx.x - 32);
      const uint4* __restrict__ second = shared.others[other.stage].pieces + (threadIdx.x - 32);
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

  __device__ uint4 bias(const Problem& p, int j) const {
    return __ldg(reinterpret_cast<const uint4*>(p.bias + channel) + 4 * j);
  }

  // 32 channels of both sites. `j` is a constant after unrolling.
  __device__ void store(const Problem& p, int j, uint4 bias) const {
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
        const uint64_t a =
            pixels + (pixel_at.stage * sizeof(shared.pixels[0]) + tap * kRowBytes) / 16;
        const uint64_t b = filters + filter_at.stage * sizeof(shared.filters[0]) / 16;
        const bool first = group == 0 && tap == 0;
        const uint32_t due = group * kTaps + tap - 1;  // The store that rides on this step.
        const uint4 bias = storing && due < kStores ? held.bias(p, due) : uint4{};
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
        for (int j = (tap + kTaps - 1) % kTaps; j < kStores; j += kTaps) {
          if (storing && due == j) held.store(p, j, bias);
        }
      }
    }
#pragma unroll
    for (int j = 2 * kTaps - 1; j < kStores; ++j) {  // Two groups have too few steps for them all.
      if (storing && p.groups == 2) held.store(p, j, held.bias(p, j));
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
  for (int j = 0; j < kStores; ++j) held.store(p, j, held.bias(p, j));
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
  shape.grid = kCluster *
               fewest_workers(p.tiles, max(1, resident_blocks(convolve<kTileN>, shape) / kCluster));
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
  // Of the widths that divide n, the one whose rounds take the least time.
  const auto cost = [&](int width) -> int64_t {
    constexpr int kTileOverhead = 20;  // In columns.
    const int64_t tiles = ceil_div(site_count(call->in[0]), kCluster * kTileSites) * (n / width);
    return n % width ? INT64_MAX : ceil_div(tiles, sm_count() / kCluster) * (width + kTileOverhead);
  };
  if (cost(256) <= min(cost(192), cost(128))) return launch_convolution<256>(call);
  return cost(192) <= cost(128) ? launch_convolution<192>(call) : launch_convolution<128>(call);
}
