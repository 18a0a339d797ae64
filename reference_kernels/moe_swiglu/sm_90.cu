// A mixture of experts as two grouped products (product/sm90/grouped.h). Each pair of a token and
// an expert gets a row in its expert's group, and a last pass adds up each token's rows. The
// groups' sizes never reach the host. A row's result does not depend on its place, so the atomics
// that hand out places change no bit.
// signature: bfloat16[T,W], int64[T,C], float32[T,C], bfloat16[E,G,W], bfloat16[E,W,H] -> bfloat16[T,W]
#include <hawkeye/hooks/launches.h>
#include <hawkeye/hooks/math.h>
#include <hawkeye/product/sm90/grouped.h>

using namespace hawkeye;
using namespace hawkeye::families;

namespace {

constexpr int kBand = 2;  // tune: 1, 2, 4
constexpr product::Tuning kTuning{.band = kBand, .split = false, .width = 256};

constexpr int kTileRows = product::sm90::kTileRows, kHalfRows = kTileRows / 2;
constexpr int kMostExperts = 1024, kRowThreads = 256;

struct Routing {
  const int64_t* choices;  // [token, slot]. One that names no expert counts for nothing.
  int tokens, slots, experts;
  int runs;              // Of 16 bytes, in a token.
  int *counts, *starts;  // Of each expert's rows.
  int* places;           // [token, slot]: within the group at first, and then among all rows.
  int *tiles, *group_of_tile, *rows_of_tile;

  __device__ int expert_of(int pair) const {
    const int64_t choice = choices[pair];
    return choice >= 0 && choice < experts ? static_cast<int>(choice) : -1;
  }

  // The products skip only whole halves of a tile, and zeros cost them the least power.
  __device__ int padded_rows(int expert) const {
    return ceil_div(counts[expert], kHalfRows) * kHalfRows;
  }
};

// A block counts its pairs first, so that it needs one global atomic for each expert.
__global__ void __launch_bounds__(kMostExperts) hawkeye_count_pairs(const Routing in) {
  __shared__ int counts[kMostExperts];
  grid_launch_dependents();
  const int own = threadIdx.x, pair = blockIdx.x * kMostExperts + own;
  const int expert = pair < in.tokens * in.slots ? in.expert_of(pair) : -1;
  counts[own] = 0;
  __syncthreads();
  const int rank = expert < 0 ? 0 : atomicAdd(&counts[expert], 1);
  __syncthreads();
  if (counts[own] > 0) counts[own] = atomicAdd(&in.counts[own], counts[own]);
  __syncthreads();
  if (expert >= 0) in.places[pair] = counts[expert] + rank;
}

// One block, with a thread for each expert.
__global__ void __launch_bounds__(kMostExperts) hawkeye_lay_out_groups(const Routing in) {
  __shared__ int tiles[kMostExperts];
  follow_previous_kernel();
  const int expert = threadIdx.x;
  tiles[expert] = expert < in.experts ? ceil_div(in.counts[expert], kTileRows) : 0;
  __syncthreads();
  if (expert >= in.experts) return;
  int first = 0, all = 0;
  for (int other = 0; other < in.experts; ++other) {
    if (other == expert) first = all;
    all += tiles[other];
  }
  in.starts[expert] = first * kTileRows;
  const int rows = in.padded_rows(expert);
  const bool is_last = rows > 0 && first + tiles[expert] == all;
  for (int i = 0; i < tiles[expert] + is_last; ++i) {
    in.group_of_tile[first + i] = expert;
    in.rows_of_tile[first + i] = min(rows - i * kTileRows, kTileRows);
  }
  if (expert == 0) *in.tiles = all;
}

// The first blocks each pad a group with zeros. The others each copy a token to its rows.
__global__ void __launch_bounds__(kRowThreads)
    hawkeye_gather_tokens(const Routing in, const uint4* x, uint4* rows) {
  follow_previous_kernel();
  const int token = static_cast<int>(blockIdx.x) - in.experts;
  if (token < 0) {
    const int count = in.counts[blockIdx.x];
    uint4* padding = rows + int64_t{in.starts[blockIdx.x] + count} * in.runs;
    const int runs = (in.padded_rows(blockIdx.x) - count) * in.runs;
    for (int run = threadIdx.x; run < runs; run += kRowThreads) padding[run] = {};
    return;
  }
  __shared__ int places[kRowThreads];
  if (static_cast<int>(threadIdx.x) < in.slots) {
    const int pair = token * in.slots + threadIdx.x, expert = in.expert_of(pair);
    in.places[pair] = places[threadIdx.x] = expert < 0 ? -1 : in.starts[expert] + in.places[pair];
  }
  __syncthreads();
  for (int run = threadIdx.x; run < in.runs; run += kRowThreads) {
    const uint4 values = x[int64_t{token} * in.runs + run];
    for (int slot = 0; slot < in.slots; ++slot) {
      if (places[slot] >= 0) rows[int64_t{places[slot]} * in.runs + run] = values;
    }
  }
}

// A block for each token.
__global__ void __launch_bounds__(kRowThreads)
    hawkeye_sum_experts(const Routing in, const float* weights, const uint4* rows, uint4* out) {
  follow_previous_kernel();
  const int first = blockIdx.x * in.slots;
  for (int run = threadIdx.x; run < in.runs; run += kRowThreads) {
    float sums[8] = {};
#pragma unroll 4
    for (int pair = first; pair < first + in.slots; ++pair) {
      const int place = in.places[pair];
      const float weight = place < 0 ? 0 : weights[pair];
      const uint4 words = place < 0 ? uint4{} : __ldcs(rows + int64_t{place} * in.runs + run);
      const uint32_t values[] = {words.x, words.y, words.z, words.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[2 * i] += weight * unpack<bf16>(values[i]).x;
        sums[2 * i + 1] += weight * unpack<bf16>(values[i]).y;
      }
    }
    out[int64_t{blockIdx.x} * in.runs + run] = {
        pack<bf16>(sums[0], sums[1]), pack<bf16>(sums[2], sums[3]), pack<bf16>(sums[4], sums[5]),
        pack<bf16>(sums[6], sums[7])};
  }
}

struct SwiGlu : product::Hooks<bf16> {
  static constexpr int kWeights = 2;

  HAWKEYE_HOOK float finish(auto& /*at*/, float gate, float up) const {
    return math::silu(gate) * up;
  }
};

// A call's sizes, and its share of the workspace.
struct Layer {
  int64_t width = 0, hidden = 0;
  int64_t capacity = 0;  // Rows, however the tokens are routed. 0 if the call is another op's.
  Routing routing{};
  bf16 *wide = nullptr, *narrow = nullptr;  // The tokens and later the results; the activations.

  Layer(const hawkeye_call* call, Launches& memory) {
    if (!has_arity(call, 5, 1)) return;
    const hawkeye_tensor* in = call->in;
    const int64_t tokens = in[0].shape[0], slots = in[1].shape[1], experts = in[4].shape[0];
    width = in[0].shape[1], hidden = in[4].shape[2];
    const int64_t pairs = tokens * slots;
    if (!has_shape(in[0], HAWKEYE_BF16, {tokens, width}) || !same_shape(call->out[0], in[0]) ||
        call->out[0].dtype != HAWKEYE_BF16 || !has_shape(in[1], HAWKEYE_I64, {tokens, slots}) ||
        !has_shape(in[2], HAWKEYE_F32, {tokens, slots}) ||
        !has_shape(in[3], HAWKEYE_BF16, {experts, 2 * hidden, width}) ||
        !has_shape(in[4], HAWKEYE_BF16, {experts, width, hidden}) || width % 8 != 0 ||
        hidden % 8 != 0 || experts < 1 || experts > kMostExperts || slots > kRowThreads ||
        pairs < 1 || pairs >= 1 << 29 || width >= 1 << 24) {
      return;
    }
    const int64_t tiles = (pairs + min(experts, pairs) * (kTileRows - 1)) / kTileRows;
    capacity = tiles * kTileRows;
    routing = {.choices = data<int64_t>(in[1]),
               .tokens = static_cast<int>(tokens),
               .slots = static_cast<int>(slots),
               .experts = static_cast<int>(experts),
               .runs = static_cast<int>(width / 8),
               .counts = memory.buffer<int>(experts),
               .starts = memory.buffer<int>(experts),
               .places = memory.buffer<int>(pairs),
               .tiles = memory.buffer<int>(1),
               .group_of_tile = memory.buffer<int>(tiles + 1),
               .rows_of_tile = memory.buffer<int>(tiles + 1)};
    wide = memory.buffer<bf16>(capacity * width);
    narrow = memory.buffer<bf16>(capacity * hidden);
  }

  int route(const hawkeye_call* call) const {
    const unsigned tokens = routing.tokens, experts = routing.experts;
    int error = cudaMemsetAsync(routing.counts, 0, experts * sizeof(int),
                                static_cast<cudaStream_t>(call->stream));
    if (!error) {
      error =
          launch(hawkeye_count_pairs,
                 {.grid = ceil_div(tokens * routing.slots, kMostExperts), .block = kMostExperts},
                 call, routing);
    }
    if (!error) {
      error = launch(hawkeye_lay_out_groups,
                     {.grid = 1, .block = kMostExperts, .overlap_previous = true}, call, routing);
    }
    return error
               ? error
               : launch(hawkeye_gather_tokens,
                        {.grid = experts + tokens, .block = kRowThreads, .overlap_previous = true},
                        call, routing, data<const uint4>(call->in[0]),
                        reinterpret_cast<uint4*>(wide));
  }

  int multiply(const hawkeye_call* call) const {
    const product::sm90::Groups groups{routing.tiles, routing.group_of_tile, routing.rows_of_tile};
    const bf16 *gate = data<bf16>(call->in[3]), *down = data<bf16>(call->in[4]);
    const int64_t matrix = hidden * width;
    const product::Problem first{
        .batch = routing.experts,
        .rows = capacity,
        .columns = hidden,
        .depth = width,
        .a = {wide, width},
        .w = {{gate, width, 2 * matrix}, {gate + matrix, width, 2 * matrix}},
        .results = {narrow}};
    const product::Problem second{.batch = routing.experts,
                                  .rows = capacity,
                                  .columns = width,
                                  .depth = hidden,
                                  .a = {narrow, hidden},
                                  .w = {{down, hidden, matrix}},
                                  .results = {wide}};
    const int error = product::sm90::run_grouped<kTuning>(SwiGlu{}, first, groups, call);
    return error
               ? error
               : product::sm90::run_grouped<kTuning>(product::Hooks<bf16>{}, second, groups, call);
  }
};

}  // namespace

extern "C" size_t hawkeye_workspace(const hawkeye_call* call) {
  return measure([](const hawkeye_call* each, Launches& memory) { Layer(each, memory); }, call);
}

extern "C" int hawkeye_run(const hawkeye_call* call) {
  Launches memory(call);
  const Layer layer(call, memory);
  if (layer.capacity == 0) return HAWKEYE_UNSUPPORTED;
  if (const int error = layer.route(call)) return error;
  if (const int error = layer.multiply(call)) return error;
  return launch(hawkeye_sum_experts,
                {.grid = static_cast<unsigned>(layer.routing.tokens),
                 .block = kRowThreads,
                 .overlap_previous = true},
                call, layer.routing, data<const float>(call->in[2]),
                reinterpret_cast<const uint4*>(layer.wide), data<uint4>(call->out[0]));
}
