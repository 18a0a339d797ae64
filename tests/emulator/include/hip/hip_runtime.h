// The HIP runtime and the compiler's gfx950 builtins, for the emulator. The chip has 8 compute
// units.
#pragma once

#include <emulated_device.h>

enum { hipSuccess, hipDeviceAttributeMultiprocessorCount };
using hipStream_t = void*;

inline int hipGetDevice(int*) { return hipSuccess; }
inline int hipDeviceGetAttribute(int* count, int, int) { return *count = 8, hipSuccess; }
inline int hipOccupancyMaxActiveBlocksPerMultiprocessor(int* count, auto, int, size_t) {
  return *count = 1, hipSuccess;
}

inline int hipGetLastError() { return hipSuccess; }
inline void hipLaunchKernelGGL(auto kernel, dim3 grid, dim3 block, size_t, hipStream_t,
                               const auto&... arguments) {
  emulator::launch({grid, block, 64}, [&] { kernel(arguments...); });
}

namespace emulator {

/// One lane's part of a 16 x 16 MFMA. The formats are CBSZ's and BLGP's codes, or kMfmaBf16.
struct MfmaLane {
  unsigned char bytes[2][32];
  unsigned char scales[2];
};
constexpr int kMfmaBf16 = -1;

void mfma(float* sums, const MfmaLane& own, int a_format, int b_format);
unsigned dpp_source(unsigned control);
uint64_t read_transposed(const void* from);

template <typename Operand, typename Sums>
Sums mfma(Operand a, Operand b, Sums sums, int a_format, int b_format, uint32_t a_scale = 127,
          uint32_t b_scale = 127) {
  MfmaLane own{{}, {uint8_t(a_scale), uint8_t(b_scale)}};
  __builtin_memcpy(own.bytes[0], &a, sizeof(a));
  __builtin_memcpy(own.bytes[1], &b, sizeof(b));
  mfma(reinterpret_cast<float*>(&sums), own, a_format, b_format);
  return sums;
}

using TwoWords = uint32_t __attribute__((ext_vector_type(2)));

/// Trades the upper `span` lanes of `first`, in each 2 x `span`, for the lower ones of `second`.
inline TwoWords swap_lanes(uint32_t first, uint32_t second, unsigned span) {
  const TwoWords other = from_lane(TwoWords{first, second}, lane() ^ span);
  return lane() & span ? TwoWords{other[1], second} : TwoWords{first, other[0]};
}

}  // namespace emulator

#define __builtin_amdgcn_mfma_f32_16x16x32_bf16(a, b, c, cbsz, abid, blgp) \
  emulator::mfma(a, b, c, emulator::kMfmaBf16, emulator::kMfmaBf16)
// Literal zeros for both scales select the unscaled instruction.
#define __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a, b, c, cbsz, blgp, a_byte, a_scales, \
                                                         b_byte, b_scales)                      \
  (#a_scales #b_scales[0] == '0' && #a_scales #b_scales[1] == '0'                               \
       ? emulator::mfma(a, b, c, cbsz, blgp)                                                    \
       : emulator::mfma(a, b, c, cbsz, blgp, (a_scales) >> 8 * (a_byte),                        \
                        (b_scales) >> 8 * (b_byte)))
#define __builtin_amdgcn_update_dpp(old, value, control, rows, banks, bound) \
  emulator::from_lane(value, emulator::dpp_source(control))
#define __builtin_amdgcn_permlane16_swap(first, second, fi, bound) \
  emulator::swap_lanes(first, second, 16)
#define __builtin_amdgcn_permlane32_swap(first, second, fi, bound) \
  emulator::swap_lanes(first, second, 32)
#define __builtin_amdgcn_ds_read_tr16_b64_v4i16 emulator::read_transposed
#define __builtin_amdgcn_readfirstlane(value) (value)
#define __builtin_amdgcn_exp2f __builtin_exp2f
#define __builtin_amdgcn_sched_barrier(mask)
#define __builtin_amdgcn_s_setprio(priority)
#define address_space(number)
