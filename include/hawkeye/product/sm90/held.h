// Where a consumer of the Hopper product keeps rounded sums outside its accumulator.
#ifndef HAWKEYE_PRODUCT_SM90_HELD_H
#define HAWKEYE_PRODUCT_SM90_HELD_H

#include <hawkeye/cuda/bf16.h>
#include <hawkeye/product/sm90/shared.h>
#include <hawkeye/sm90/stmatrix.h>

namespace hawkeye::families::product::sm90 {

/// Room for a warp's 16 rows of a tile, in slices of 16 columns. The staging has a slot for each of
/// the first half, and the second half stays in registers until the epilogue has read the first.
/// Every `slot` is a constant after unrolling, since registers cannot be indexed at run time.
struct Slots {
  static constexpr int kCount = 8;

  uint32_t row;  ///< The address that this lane gives to stmatrix for slot 0.
  uint32_t pairs[kCount][4];

  __device__ explicit Slots(const uint8_t* staged)
      : row(shared_address(staged) + swizzled_offset(lane_index() % 16, lane_index() / 16 * 16)) {}

  __device__ uint32_t address(int slot) const {
    return (row ^ slot % 4 * 32) + slot / 4 * kPanelBytes;
  }
  __device__ void stage(int slot) const { stmatrix_x4(address(slot), pairs[slot]); }
};

/// The sums of a tile of this width, in Slots.
template <typename Config, int kWidth>
class HeldSums {
 public:
  using Sums = float[kWidth / 2];
  static constexpr bool kHasSecondHalf = kWidth > kWidest / 2;

  __device__ explicit HeldSums(Slots& slots) : slots_(slots) {}

  /// Holds `d`, plus what it held if kAdd. For FP8, returns about the sum of their squares.
  template <bool kAdd>
  __device__ __forceinline__ float set(const Sums& d) {
    uint32_t squares[4] = {};
    update<kAdd>([&](uint32_t& pair, int index) {
      float2 sum = {d[2 * index], d[2 * index + 1]};
      if constexpr (kAdd) {
        const float2 before = unpack<Rounded>(pair);
        sum = {sum.x + before.x, sum.y + before.y};
      }
      pair = pack<Rounded>(sum.x, sum.y);
      if constexpr (Config::kFp8) squares[index % 4] = fma_bf16x2(pair, pair, squares[index % 4]);
    });
    float total = 0;
#pragma unroll
    for (const uint32_t pair : squares) total += unpack_bf16(pair).x + unpack_bf16(pair).y;
    return total;
  }

  __device__ void clear() {
    update<false>([](uint32_t& pair, int) { pair = 0; });
  }

  /// Adds `d`, and leaves in it only what rounding lost, so that repeating this loses nothing.
  __device__ __forceinline__ void carry(Sums& d, int nonzero) {
    static_assert(kSame<Rounded, bf16>);
    update<true>([&](uint32_t& pair, int index) {
      // In PTX, under a condition that ptxas cannot see is true, to keep each value in its
      // register.
      asm volatile(
          "{.reg .pred p; .reg .b32 x, y; setp.ne.s32 p, %3, 0;\n"
          "shl.b32 x, %0, 16; and.b32 y, %0, 0xffff0000; add.f32 %1, %1, x; add.f32 %2, %2, y;\n"
          "@p cvt.rn.bf16x2.f32 %0, %2, %1;\n"
          "shl.b32 x, %0, 16; and.b32 y, %0, 0xffff0000; sub.f32 %1, %1, x; sub.f32 %2, %2, y;}"
          : "+r"(pair), "+f"(d[2 * index]), "+f"(d[2 * index + 1])
          : "r"(nonzero));
    });
  }

  /// Moves what is in the registers to the staging, as this half of the tile.
  __device__ void stage(int half) const {
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) {
      if (slice(half, slot) >= 0) slots_.stage(slot);
    }
  }

  /// Starts to load this half of a piece into the registers.
  __device__ void load(const Piece& piece, int half) {
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) {
      if (slice(half, slot) < 0) continue;
      const uint4 sums = __ldcg(&piece.sums[place(slice(half, slot))]);
      uint32_t (&to)[4] = slots_.pairs[slot];
      to[0] = sums.x, to[1] = sums.y, to[2] = sums.z, to[3] = sums.w;
    }
  }

  __device__ __forceinline__ void save(Piece& piece) const {
    const auto write = [&](int slice, const uint32_t (&from)[4]) {
      piece.sums[place(slice)] = {from[0], from[1], from[2], from[3]};
    };
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) {
      if (slice(0, slot) < 0) continue;
      uint32_t pairs[4];
      ldmatrix_x4(pairs, slots_.address(slot));
      write(slice(0, slot), pairs);
      if (slice(1, slot) >= 0) write(slice(1, slot), slots_.pairs[slot]);
    }
  }

 private:
  using Rounded = typename Config::Rounded;

  /// Which slice of the accumulator goes to this slot of the staging, or -1.
  __device__ static constexpr int slice(int half, int slot) {
    constexpr int kSlices = kWidth / 16 / Config::kWeights,
                  kShare = Slots::kCount / Config::kWeights;
    const int within = half * kShare + slot % kShare;
    return within < kSlices ? slot / kShare * kSlices + within : -1;
  }

  __device__ static int place(int slice) {
    constexpr int kThreads = 32 * kConsumerWarps;
    return slice * kThreads + threadIdx.x % kThreads;
  }

  /// Calls `change(pair, index)` on what is held for d[2 index] and the next.
  template <bool kReads, typename Change>
  __device__ __forceinline__ void update(Change change) {
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) {
      if (slice(0, slot) < 0) continue;
      uint32_t pairs[4];
      if (kReads) ldmatrix_x4(pairs, slots_.address(slot));
#pragma unroll
      for (int i = 0; i < 4; ++i) change(pairs[i], 4 * slice(0, slot) + i);
      stmatrix_x4(slots_.address(slot), pairs);
    }
#pragma unroll
    for (int slot = 0; slot < Slots::kCount; ++slot) {
      if (slice(1, slot) < 0) continue;
#pragma unroll
      for (int i = 0; i < 4; ++i) change(slots_.pairs[slot][i], 4 * slice(1, slot) + i);
    }
  }

  Slots& slots_;
};

}  // namespace hawkeye::families::product::sm90

#endif
