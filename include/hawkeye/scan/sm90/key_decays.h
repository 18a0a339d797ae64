// A decay for each key and step, as gated linear attention has. With G the running sum of a chunk's
// log decays, a warpgroup turns q into q exp(G) and k into k exp(G_last - G), in place, and finds
//
//   scores[t, s] = sum over keys of q[t] k[s] exp(G[t] - G[s]).
//
// BF16 has a float's range. So while no key decays too far within the chunk, that is one product of
// q exp(G - middle) and k exp(middle - G). Otherwise each term gets an exponential of its own,
// which is several times slower.
#ifndef HAWKEYE_SCAN_SM90_KEY_DECAYS_H
#define HAWKEYE_SCAN_SM90_KEY_DECAYS_H

#include <hawkeye/scan/sm90/decays.h>
#include <hawkeye/scan/sm90/tile.h>
#include <hawkeye/sm90/tma.h>

namespace hawkeye::families::scan::sm90 {

/// What is left of each key's row of the state after a chunk.
template <int kSize>
struct KeyFactors {
  float of_key[kSize];

  /// Of an accumulator whose columns are keys.
  __device__ __forceinline__ void scale(float (&d)[kSize / 2]) const {
#pragma unroll
    for (int j = 0; j < kSize / 8; ++j) {
      const float2 pair = reinterpret_cast<const float2*>(of_key)[4 * j + lane_index() % 4];
#pragma unroll
      for (int i = 0; i < 4; ++i) d[4 * j + i] *= i % 2 ? pair.y : pair.x;
    }
  }
};

/// A thread's two keys, over its part of the chunk's steps. The whole warpgroup calls each member.
template <int kSize>
class KeyDecays {
  static constexpr int kTiles = kSize / kChunk, kParts = 4 / kTiles, kSteps = kChunk / kParts;
  using Tiles = ChunkTile[kTiles];

 public:
  struct Totals {
    float2 of_part[kParts][kSize / 2];
    bool is_steep[4];
  };

  /// `log_decay(step, key)` is in nats.
  __device__ __forceinline__ KeyDecays(auto log_decay, Totals& totals, int barrier)
      : barrier_(barrier) {
    constexpr float kMostBits = 176;  // Half of it leaves q and k 38 bits of range either way.
#pragma unroll
    for (int i = 0; i < kSteps; ++i)
      sums_[i] = {log_decay(first_step() + i, key()), log_decay(first_step() + i, key() + 1)};
    float2 sum = {}, travel = {};
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      const float2 bits = {decay_bits(sums_[i].x), decay_bits(sums_[i].y)};
      travel = {travel.x + fabsf(bits.x), travel.y + fabsf(bits.y)};
      sums_[i] = sum = {sum.x + bits.x, sum.y + bits.y};
    }
    totals.of_part[part()][key() / 2] = sum;
    const bool is_steep = __any_sync(kAllLanes, fmaxf(travel.x, travel.y) > kMostBits / kParts);
    if (lane_index() == 0) totals.is_steep[warp_in_group()] = is_steep;
    sync();
#pragma unroll
    for (int other = 0; other < kParts; ++other) {
      if (other == part()) before_ = whole_;
      const float2 total = totals.of_part[other][key() / 2];
      whole_ = {whole_.x + total.x, whole_.y + total.y};
    }
    is_steep_ = __any_sync(kAllLanes, totals.is_steep[lane_index() % 4]);
  }

  /// For a pass with no outputs.
  __device__ __forceinline__ void scale_keys(Tiles& keys) const { scale(keys, -1, whole_); }

  /// `room` is two tiles, which may hold the Totals. The first gets the scores.
  __device__ __forceinline__ void scale_and_score(Tiles& queries, Tiles& keys, ChunkTile* room,
                                                  auto log_decay) const {
    if (is_steep_) {
      score_term_by_term(queries, keys, room, log_decay);
      return sum_again(log_decay, [&](int i, float2 sum) {
        own_pair(queries, i) = times(own_pair(queries, i), powers(sum.x, sum.y));
        own_pair(keys, i) = times(own_pair(keys, i), powers(whole_.x - sum.x, whole_.y - sum.y));
      });
    }
    // A whole number of bits, so that q is rounded only once.
    const float2 middle = {rintf(whole_.x / 2), rintf(whole_.y / 2)};
    scale(queries, 1, middle);
    scale(keys, -1, middle);
    fence_proxy_async();
    sync();
    float scores[32];
    wgmma_fence();
    issue_product(scores, queries, keys);
    wgmma_commit();
    wgmma_wait<0>();
    fence_registers(scores);
    sync();
    mask_future(scores);
    store_tile(*room, to_fragments(scores));
    const float2 to_start = powers(middle.x, middle.y),
                 to_end = powers(whole_.x - middle.x, whole_.y - middle.y);
    multiply(queries, [&](int) { return to_start; });
    multiply(keys, [&](int) { return to_end; });
  }

  __device__ void save(KeyFactors<kSize>& factors) const {
    if (part() != 0) return;
    factors.of_key[key()] = exp2_approx(whole_.x),
    factors.of_key[key() + 1] = exp2_approx(whole_.y);
  }

 private:
  using TileSums = float[kChunk][kChunk];  ///< [key, step]

  __device__ static int tile() { return warp_in_group() % kTiles; }
  __device__ static int part() { return warp_in_group() / kTiles; }
  __device__ static int key() { return kChunk * tile() + 2 * lane_index(); }
  __device__ static int first_step() { return part() * kSteps; }

  __device__ static uint32_t& pair_at(ChunkTile& tile, int step, int pair) {
    return *reinterpret_cast<uint32_t*>(tile.bytes + swizzled_offset(step, 4 * pair));
  }

  __device__ static uint32_t& own_pair(Tiles& tiles, int i) {
    return *reinterpret_cast<uint32_t*>(tiles[tile()].bytes + first_step() * 128 +
                                        swizzled_offset(i, 4 * lane_index()));
  }

  __device__ void sync() const { named_barrier_sync(barrier_, kWarpgroupThreads); }

  __device__ static float2 powers(float x, float y) { return {exp2_approx(x), exp2_approx(y)}; }

  __device__ static uint32_t times(uint32_t pair, float2 factor) {
    return pack_bf16(unpack_bf16(pair).x * factor.x, unpack_bf16(pair).y * factor.y);
  }

  /// Calls `use(i, G)`. The registers do not hold both these sums and the scores.
  __device__ __forceinline__ void sum_again(auto log_decay, auto use) const {
    float2 sum = {};
#pragma unroll 4
    for (int i = 0; i < kSteps; ++i) {
      sum.x += decay_bits(log_decay(first_step() + i, key()));
      sum.y += decay_bits(log_decay(first_step() + i, key() + 1));
      use(i, float2{before_.x + sum.x, before_.y + sum.y});
    }
  }

  /// Each of its pairs, by factor(i). A store would hold up the next load, so they go in batches.
  __device__ __forceinline__ static void multiply(Tiles& tiles, auto factor) {
    constexpr int kBatch = 8;
#pragma unroll
    for (int first = 0; first < kSteps; first += kBatch) {
      uint32_t pairs[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) pairs[i] = own_pair(tiles, first + i);
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        own_pair(tiles, first + i) = times(pairs[i], factor(first + i));
    }
  }

  /// By exp2(sign (G - reference)).
  __device__ __forceinline__ void scale(Tiles& tiles, float sign, float2 reference) const {
    const float2 offset = {before_.x - reference.x, before_.y - reference.y};
    multiply(tiles, [&](int i) {
      return powers(sign * (sums_[i].x + offset.x), sign * (sums_[i].y + offset.y));
    });
  }

  __device__ __forceinline__ void score_term_by_term(Tiles& queries, Tiles& keys, ChunkTile* room,
                                                     auto log_decay) const {
    auto& sums = reinterpret_cast<TileSums&>(*room);
    float scores[32] = {};
#pragma unroll 1
    for (int each = 0; each < kTiles; ++each) {
      sync();
      if (each == tile()) {
        sum_again(log_decay, [&](int i, float2 sum) {
          sums[2 * lane_index()][first_step() + i] = sum.x;
          sums[2 * lane_index() + 1][first_step() + i] = sum.y;
        });
      }
      sync();
#pragma unroll 1
      for (int key = 0; key < kChunk; ++key)
        add_terms(scores, queries[each], keys[each], sums, key);
    }
    sync();
    mask_future(scores);
    store_tile(*room, to_fragments(scores));
  }

  __device__ __forceinline__ static void add_terms(float (&scores)[32], ChunkTile& queries,
                                                   ChunkTile& keys, const TileSums& sums, int key) {
    const auto value = [&](ChunkTile& tile, int step) {
      const float2 pair = unpack_bf16(pair_at(tile, step, key / 2));
      return key % 2 ? pair.y : pair.x;
    };
    const int row = 16 * warp_in_group() + lane_index() / 4;
    const float query[] = {value(queries, row), value(queries, row + 8)};
    const float later[] = {sums[key][row], sums[key][row + 8]};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (i / 4 > warp_in_group()) break;
      const int column = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      const float own = value(keys, column), earlier = sums[key][column];
#pragma unroll
      for (int h = 0; h < 2; ++h)
        scores[i / 2 * 4 + 2 * h + i % 2] += query[h] * own * exp2_approx(later[h] - earlier);
    }
  }

  int barrier_;
  float2 sums_[kSteps];  ///< From the part's start, in bits.
  float2 before_ = {}, whole_ = {};
  bool is_steep_;
};

}  // namespace hawkeye::families::scan::sm90

#endif
