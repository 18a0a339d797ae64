// The operand lists behind wgmma.h, which is the header to read and to include.
// Inline PTX numbers its operands, so each width needs its own text.
#ifndef HAWKEYE_SM90_WGMMA_SHAPES_H
#define HAWKEYE_SM90_WGMMA_SHAPES_H

#include <stdint.h>

namespace hawkeye {
namespace detail {

enum class WgmmaInput { kBf16, kF16, kE4m3 };

template <int kN>
struct Wgmma;

// clang-format off
// HAWKEYE_Dn(X) applies X to the index of each accumulator register of width n, but the first.
#define HAWKEYE_D8(X) X(1) X(2) X(3)
#define HAWKEYE_D16(X) HAWKEYE_D8(X) X(4) X(5) X(6) X(7)
#define HAWKEYE_D24(X) HAWKEYE_D16(X) X(8) X(9) X(10) X(11)
#define HAWKEYE_D32(X) HAWKEYE_D24(X) X(12) X(13) X(14) X(15)
#define HAWKEYE_D40(X) HAWKEYE_D32(X) X(16) X(17) X(18) X(19)
#define HAWKEYE_D48(X) HAWKEYE_D40(X) X(20) X(21) X(22) X(23)
#define HAWKEYE_D64(X) HAWKEYE_D48(X) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)
#define HAWKEYE_D72(X) HAWKEYE_D64(X) X(32) X(33) X(34) X(35)
#define HAWKEYE_D80(X) HAWKEYE_D72(X) X(36) X(37) X(38) X(39)
#define HAWKEYE_D96(X) HAWKEYE_D80(X) X(40) X(41) X(42) X(43) X(44) X(45) X(46) X(47)
#define HAWKEYE_D112(X) HAWKEYE_D96(X) X(48) X(49) X(50) X(51) X(52) X(53) X(54) X(55)
#define HAWKEYE_D128(X) HAWKEYE_D112(X) X(56) X(57) X(58) X(59) X(60) X(61) X(62) X(63)
#define HAWKEYE_D136(X) HAWKEYE_D128(X) X(64) X(65) X(66) X(67)
#define HAWKEYE_D144(X) HAWKEYE_D136(X) X(68) X(69) X(70) X(71)
#define HAWKEYE_D160(X) HAWKEYE_D144(X) X(72) X(73) X(74) X(75) X(76) X(77) X(78) X(79)
#define HAWKEYE_D176(X) HAWKEYE_D160(X) X(80) X(81) X(82) X(83) X(84) X(85) X(86) X(87)
#define HAWKEYE_D192(X) HAWKEYE_D176(X) X(88) X(89) X(90) X(91) X(92) X(93) X(94) X(95)
#define HAWKEYE_D208(X) HAWKEYE_D192(X) X(96) X(97) X(98) X(99) X(100) X(101) X(102) X(103)
#define HAWKEYE_D224(X) HAWKEYE_D208(X) X(104) X(105) X(106) X(107) X(108) X(109) X(110) X(111)
#define HAWKEYE_D240(X) HAWKEYE_D224(X) X(112) X(113) X(114) X(115) X(116) X(117) X(118) X(119)
#define HAWKEYE_D256(X) HAWKEYE_D240(X) X(120) X(121) X(122) X(123) X(124) X(125) X(126) X(127)

#define HAWKEYE_D_TEXT(i) ", %" #i
#define HAWKEYE_D_OPERAND(i) , "+f"(d[i])
#define HAWKEYE_WGMMA_ASM(n, types, flag, sources, transposes, ...)                         \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %" #flag ", 0;\n"                             \
               "wgmma.mma_async.sync.aligned.m64n" #n types                                 \
               " {%0" HAWKEYE_D##n(HAWKEYE_D_TEXT) "}, " sources ", p, 1, 1" transposes ";}" \
               : "+f"(d[0]) HAWKEYE_D##n(HAWKEYE_D_OPERAND)                                 \
               : "r"(accumulate), "l"(b), "n"(kTransposeB), __VA_ARGS__)
#define HAWKEYE_WGMMA_INPUTS(n, flag, sources, transposes, ...)                             \
  if constexpr (kInput == WgmmaInput::kBf16)                                                \
    HAWKEYE_WGMMA_ASM(n, "k16.f32.bf16.bf16", flag, sources, transposes, __VA_ARGS__);      \
  else if constexpr (kInput == WgmmaInput::kF16)                                            \
    HAWKEYE_WGMMA_ASM(n, "k16.f32.f16.f16", flag, sources, transposes, __VA_ARGS__);        \
  else                                                                                      \
    HAWKEYE_WGMMA_ASM(n, "k32.f32.e4m3.e4m3", flag, sources, "", __VA_ARGS__)
// The arguments after n are the numbers of the seven operands that follow the accumulator.
#define HAWKEYE_WGMMA(n, flag, ib, tb, a0, a1, a2, a3)                                      \
  template <>                                                                               \
  struct Wgmma<n> {                                                                         \
    template <WgmmaInput kInput, int kTransposeA, int kTransposeB>                          \
    __device__ static void issue(float (&d)[n / 2], uint64_t a, uint64_t b, int accumulate) { \
      HAWKEYE_WGMMA_INPUTS(n, flag, "%" #a0 ", %" #ib, ", %" #a1 ", %" #tb,                 \
                           "l"(a), "n"(kTransposeA));                                       \
    }                                                                                       \
    template <WgmmaInput kInput, int kTransposeA, int kTransposeB>                          \
    __device__ static void issue(float (&d)[n / 2], const uint32_t (&a)[4], uint64_t b,     \
                                 int accumulate) {                                          \
      static_assert(!kTransposeA, "A in registers is K-major");                             \
      HAWKEYE_WGMMA_INPUTS(n, flag, "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #ib,      \
                           ", %" #tb, "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));          \
    }                                                                                       \
  };

HAWKEYE_WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
HAWKEYE_WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
HAWKEYE_WGMMA(24, 12, 13, 14, 15, 16, 17, 18)
HAWKEYE_WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
HAWKEYE_WGMMA(40, 20, 21, 22, 23, 24, 25, 26)
HAWKEYE_WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
HAWKEYE_WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
HAWKEYE_WGMMA(72, 36, 37, 38, 39, 40, 41, 42)
HAWKEYE_WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
HAWKEYE_WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
HAWKEYE_WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
HAWKEYE_WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
HAWKEYE_WGMMA(136, 68, 69, 70, 71, 72, 73, 74)
HAWKEYE_WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
HAWKEYE_WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
HAWKEYE_WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
HAWKEYE_WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
HAWKEYE_WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
HAWKEYE_WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
HAWKEYE_WGMMA(240, 120, 121, 122, 123, 124, 125, 126)
HAWKEYE_WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
// clang-format on

}  // namespace detail

}  // namespace hawkeye

#endif
