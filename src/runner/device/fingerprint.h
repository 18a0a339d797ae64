// Which bytes of the outputs a fingerprint covers. It has to be taken within microseconds of the
// clock's stop, so it is a sample; each call moves it, so late work cannot hide from all of them.
#ifndef HAWKEYE_FINGERPRINT_H
#define HAWKEYE_FINGERPRINT_H

#include "device.h"

constexpr size_t kSampleRows = 256;
constexpr size_t kSampleWidth = 16;
constexpr int kSampledOutputs = 8;
constexpr size_t kSampleBytes = kSampledOutputs * kSampleRows * kSampleWidth;

// AMD's copy engine refuses a 2D copy whose addresses or pitch are not multiples of four.
#ifdef __HIP__
constexpr size_t kCopyAlignment = 4;
#else
constexpr size_t kCopyAlignment = 1;
#endif

/// Calls `copy_rows(to, from, pitch, width, rows)` to pack the sample, and returns its size.
template <size_t Alignment = kCopyAlignment, typename CopyRows>
size_t gather_sample(char* sample, const Span* outputs, int count, uint64_t seed,
                     CopyRows copy_rows) {
  size_t used = 0;
  for (int i = 0; i < count && i < kSampledOutputs; ++i) {
    Span output = outputs[(seed % count + i) % count];
    const size_t skipped = -reinterpret_cast<uintptr_t>(output.data) % Alignment;
    if (output.bytes <= skipped) continue;
    output.data += skipped;
    output.bytes -= skipped;
    const size_t pitch = output.bytes / kSampleRows / Alignment * Alignment;
    if (pitch < kSampleWidth) {
      copy_rows(sample + used, output.data, output.bytes, output.bytes, 1);
      used += output.bytes;
      while (used % Alignment != 0) sample[used++] = 0;
    } else {
      const size_t offset = seed % (pitch - kSampleWidth + 1) / Alignment * Alignment;
      copy_rows(sample + used, output.data + offset, pitch, kSampleWidth, kSampleRows);
      used += kSampleRows * kSampleWidth;
    }
  }
  return used;
}

/// FNV-1a.
inline uint64_t hash_sample(const char* sample, size_t bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < bytes; ++i) {
    hash = (hash ^ static_cast<unsigned char>(sample[i])) * 0x100000001b3;
  }
  return hash;
}

#endif
