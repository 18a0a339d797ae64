// 3x3 convolution as an implicit matrix product (blocks/gemm_sm90.h): a row of A is a pixel, and K
// runs over taps and channels. TMA's im2col mode gathers each tap and fills the halo with zeros, so
// tiles cross rows and images and no image size wastes any. Bias and ReLU are in the epilogue.
// signature: bfloat16[B,H,W,C], bfloat16[N,3,3,C], bfloat16[N] -> bfloat16[B,H,W,N]
#include <hawkeye/blocks/gemm_sm90.h>
#include <hawkeye/cuda/prefetch.h>
#include <hawkeye/sm90/tma_im2col.h>

using namespace hawkeye;

namespace {

constexpr int kBand = 8;  // tune: 4, 8, 16
constexpr bool kDefer = true;
constexpr bool kReverse = true;
constexpr int kStagger = 0;
constexpr bool kStreamOut = true;
constexpr bool kBalance = true;
constexpr int kTaps = 9;

struct Convolution : Gemm<GemmTuning{.band = kBand,
                                     .defer = kDefer,
                                     .reverse = kReverse,
                                     .stagger = kStagger,
                                     .stream_out = kStreamOut,
                                     .balance = kBalance}> {
  const uint16_t* bias;
  uint32_t height, width, channels;

  // Taps are the inner loop: all nine read nearly the same lines of L2.
  __device__ void load_a(uint32_t to, uint32_t pixel, uint32_t step, Mbarrier& full) const {
    const int x = pixel % width, y = pixel / width % height, image = pixel / width / height;
    const int channel = step / kTaps * kStepK;
    tma_load_im2col(to, a, {channel, x - 1, y - 1, image}, step % 3, step % kTaps / 3, full);
  }

  __device__ void load_w(uint32_t to, int column, int half, uint32_t step, Mbarrier& full) const {
    const int k = step % kTaps * channels + step / kTaps * kStepK;
    tma_load_multicast(to, w, {k, column + half * kTileN / 2}, full, 0b11);
  }

  __device__ void prefetch(int /*row*/, int column) const {
    prefetch_l1(bias + min(column + 8 * lane_index(), columns - 1));
  }

  __device__ uint32_t finish(const uint32_t* pair, int /*row*/, int column) const {
    constexpr uint32_t kOnes = 0x3f803f80;
    uint32_t result;
    asm("fma.rn.relu.bf16x2 %0, %1, %2, %3;"
        : "=r"(result)
        : "r"(*pair), "r"(kOnes), "r"(__ldg(reinterpret_cast<const uint32_t*>(bias + column))));
    return result;
  }
};

}  // namespace

extern "C" int hawkeye_run(const hawkeye_call* call) {
  if (!has_arity(call, 3, 1)) return HAWKEYE_UNSUPPORTED;
  const hawkeye_tensor &x = call->in[0], &w = call->in[1], &bias = call->in[2], &out = call->out[0];
  const int64_t batch = x.shape[0], height = x.shape[1], width = x.shape[2], channels = x.shape[3];
  const int64_t n = w.shape[0];
  Convolution op;
  if (!has_shape(x, HAWKEYE_BF16, {batch, height, width, channels}) ||
      !has_shape(w, HAWKEYE_BF16, {n, 3, 3, channels}) || !has_shape(bias, HAWKEYE_BF16, {n}) ||
      !has_shape(out, HAWKEYE_BF16, {batch, height, width, n}) ||
      !op.describe_w_and_out(w.data, out.data, batch * height * width, n, kTaps * channels) ||
      !encode_tensor_map(op.a, {x.data, batch, height, width, channels, 1, kGemmTileM})) {
    return HAWKEYE_UNSUPPORTED;
  }
  op.bias = data<uint16_t>(bias);
  op.height = height;
  op.width = width;
  op.channels = channels;
  return launch_gemm(op, call);
}
