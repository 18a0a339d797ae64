// What a rows hook sees of one element on a GPU. The hook is unrolled over a run's lanes, and its
// scalar loads and stores become one vector access for each run.
#ifndef HAWKEYE_ROWS_DEVICE_ACCESS_H
#define HAWKEYE_ROWS_DEVICE_ACCESS_H

#include <hawkeye/hooks/lanes.h>
#include <hawkeye/rows/hooks.h>

namespace hawkeye::families::rows {

#ifdef __HIP__

template <int kBytes>
HAWKEYE_HOOK void load_words(uint32_t* to, const char* from) {
  to[0] = 0;
  __builtin_memcpy(to, __builtin_assume_aligned(from, kBytes < 16 ? kBytes : 16), kBytes);
}

template <int kBytes>
HAWKEYE_HOOK void store_words(char* to, const uint32_t* from) {
  __builtin_memcpy(__builtin_assume_aligned(to, kBytes), from, kBytes);
}

#else

/// Not volatile, so that the compiler merges the equal loads of a run's lanes.
template <int kBytes>
HAWKEYE_HOOK void load_words(uint32_t* to, const char* from) {
  if constexpr (kBytes > 16) {
    load_words<16>(to, from);
    load_words<kBytes - 16>(to + 4, from + 16);
  } else if constexpr (kBytes == 16) {
    asm("ld.global.v4.b32 {%0, %1, %2, %3}, [%4];"
        : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
        : "l"(from));
  } else if constexpr (kBytes == 8) {
    asm("ld.global.v2.b32 {%0, %1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "l"(from));
  } else if constexpr (kBytes == 4) {
    asm("ld.global.b32 %0, [%1];" : "=r"(to[0]) : "l"(from));
  } else if constexpr (kBytes == 2) {
    asm("ld.global.u16 %0, [%1];" : "=r"(to[0]) : "l"(from));
  } else {
    asm("ld.global.u8 %0, [%1];" : "=r"(to[0]) : "l"(from));
  }
}

/// 8 or 16 bytes, as one store.
template <int kBytes>
HAWKEYE_HOOK void store_words(char* to, const uint32_t* from) {
  if constexpr (kBytes == 8) {
    asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(from[0]), "r"(from[1]));
  } else {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(from[0]), "r"(from[1]),
                 "r"(from[2]), "r"(from[3]));
  }
}

#endif

/// A run's values for one store. They wait here until the pass has issued all its loads.
template <int kRun>
class PendingStore {
 public:
  template <typename T, typename Value>
  HAWKEYE_HOOK void set(T* to, int lane, Value value, bool is_wanted = true) {
    is_wanted_ = is_wanted;
    to_ = reinterpret_cast<char*>(to);
    bytes_ = kRun * sizeof(T);
    if constexpr ((kSame<T, bf16> || kSame<T, f16>) && kRun > 1) {
      uint32_t& word = words_[lane / 2];
      word = lane % 2 == 0 ? bits_of(value) : pack<T>(from_bits(word), value);
    } else {
      const T element = narrow<T>(value);
      uint64_t bits = 0;
      __builtin_memcpy(&bits, &element, sizeof(T));
      const int byte = lane * sizeof(T);
      words_[byte / 4] = (byte % 4 == 0 ? 0 : words_[byte / 4]) | bits << byte % 4 * 8;
      if constexpr (sizeof(T) == 8) words_[byte / 4 + 1] = bits >> 32;
    }
  }

  /// No instruction: keeps the loads behind these values before every store, which may be in place.
  HAWKEYE_HOOK void fence() const {
#pragma unroll
    for (int i = 0; i < 2 * kRun; ++i) {
      if (4 * i < bytes_) asm volatile("" ::HAWKEYE_REGISTER(words_[i]));
    }
  }

  HAWKEYE_HOOK void write() const {
    if (!is_wanted_) return;
    if (bytes_ == 1) *to_ = static_cast<char>(words_[0]);
    if (bytes_ == 2) *reinterpret_cast<uint16_t*>(to_) = words_[0];
    if (bytes_ == 4) *reinterpret_cast<uint32_t*>(to_) = words_[0];
    if (bytes_ == 8) store_words<8>(to_, words_);
#pragma unroll
    for (int i = 0; i + 4 <= 2 * kRun; i += 4) {
      if (4 * i + 16 <= bytes_) store_words<16>(to_ + 4 * i, words_ + i);
    }
  }

 private:
  char* to_;
  int bytes_;
  bool is_wanted_;
  uint32_t words_[2 * kRun];
};

constexpr int kMostStores = 6;  ///< In one pass.

/// A thread's runs of one row, as they were in memory.
template <typename T, int kRun, int kRuns>
struct Kept {
  uint32_t words[kRuns][(kRun * sizeof(T) + 3) / 4];
};

/// Of one run, over the rows that the thread has had. What a hook never adds to takes no register.
template <int kRun>
struct ColumnSums {
  float of[kMostColumnSums][kRun];
};

/// `slot`, `lane` and `stores` are constants once the loops around the hook are unrolled.
template <int kRun>
struct At {
  int64_t row;
  int first, column;
  int slot, lane;  ///< Which of the thread's runs, and where in it.
  /// Zero, though the compiler may not know. Passes with different ones share no unpacked values.
  uint32_t disguise;
  PendingStore<kRun>* pending = nullptr;
  int stores = 0;
  ColumnSums<kRun>* sums = nullptr;  ///< One for each slot.

  HAWKEYE_HOOK void add(int sum, float value) const { sums[slot].of[sum][lane] += value; }

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from) const {
    return load(from, first);
  }

  template <typename T>
  HAWKEYE_HOOK auto load(const T* from, int64_t offset) const {
    uint32_t words[2 * kRun];
    load_words<kRun * sizeof(T)>(words, reinterpret_cast<const char*>(from + offset));
    return pick<T>(words, 0);
  }

  template <typename T, int kRuns>
  HAWKEYE_HOOK auto load(const Kept<T, kRun, kRuns>& kept) const {
    return pick<T>(kept.words[slot], sizeof(T) < 4 ? disguise : 0);
  }

  template <typename T, typename Value>
  HAWKEYE_HOOK void store(T* to, Value value, bool is_wanted = true) {
    if (stores == kMostStores) trap();
    pending[stores++].set(to + first, lane, value, is_wanted);
  }

 private:
  template <typename T>
  HAWKEYE_HOOK auto pick(const uint32_t* words, uint32_t zero) const {
    const int byte = lane * sizeof(T);
    const uint32_t word = words[byte / 4] ^ zero;
    if constexpr (kSame<T, bf16> || kSame<T, f16>) {
      return lane % 2 == 0 ? unpack<T>(word).x : unpack<T>(word).y;
    } else {
      uint64_t bits = word >> byte % 4 * 8;
      if constexpr (sizeof(T) == 8) bits |= uint64_t{words[byte / 4 + 1]} << 32;
      T element;
      __builtin_memcpy(&element, &bits, sizeof(T));
      return widen(element);
    }
  }
};

}  // namespace hawkeye::families::rows

#endif
