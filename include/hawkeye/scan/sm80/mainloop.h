// A chunked scan on Ampere, over [batch, time, head, dim] BF16 tensors.
//
// A block owns 64 value columns of one head, and walks through time a chunk at a time. Four warps
// copy the next chunk in, and prepare all of this one that does not depend on the state. Four warps
// scan: each holds 16 rows of the transposed state, [value, key], as an accumulator, which is also
// the layout of an A operand. All meet twice per chunk: when it has landed, and when it is
// prepared. Shared memory stays within the 99 KB of sm_86 and sm_89.
//
// `Op` supplies:
//   kKeyDim, Inputs      a chunk in shared memory: arrays of tiles `queries`, `keys` and `values`
//   Prepared             shared memory for what is derived from them
//   Preparer::prepare()  runs between the two meetings
//   Scanner::begin()     runs beside it
//   Scanner::finish()    runs after the second, and returns the transposed output
#ifndef HAWKEYE_SCAN_SM80_MAINLOOP_H
#define HAWKEYE_SCAN_SM80_MAINLOOP_H

#include <hawkeye/cuda/launch.h>
#include <hawkeye/scan/call.h>
#include <hawkeye/sm80/cp_async.h>

namespace hawkeye {

constexpr int kRoleThreads = 128;
/// Named barriers. The second is free for the preparing warps' own use.
constexpr int kBlockBarrier = 1, kPreparerBarrier = 2;

struct ScanTensors {
  const uint16_t *q, *k, *v, *gates;
  uint16_t* out;
  int steps, heads, value_dim;
};

/// The chunk that a block is at.
struct ScanPosition {
  const ScanTensors& tensors;
  int batch, head, first_column, first_step;

  __device__ bool has(int row) const { return first_step + row < tensors.steps; }

  /// The index of a row of the chunk among [batch, time, head].
  __device__ int64_t index(int row) const {
    return (int64_t{batch} * tensors.steps + first_step + row) * tensors.heads + head;
  }
};

/// The blocks on and below the diagonal of a 64 x 64 matrix, each as a warp's registers hold it.
class Triangle {
 public:
  __device__ void store(const Fragments<4>& rows) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const uint32_t (&a)[4] = rows.step[j];
      if (j <= warp_in_group())
        blocks_[slot(warp_in_group(), j)][lane_index()] = {a[0], a[1], a[2], a[3]};
    }
  }

  /// d += a this^T.
  __device__ void apply(float (&d)[32], const Fragments<4>& a) const {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
#pragma unroll
      for (int i = j; i < 4; ++i) {
        const uint4 b = blocks_[slot(i, j)][lane_index()];
        multiply_block(d, i, a.step[j], {b.x, b.y, b.z, b.w});
      }
    }
  }

 private:
  __device__ static int slot(int i, int j) { return i * (i + 1) / 2 + j; }

  uint4 blocks_[10][32];
};

/// This warp's 16 rows of a matrix.
template <int kTiles>
__device__ inline Fragments<4 * kTiles> load_rows(const ChunkTile (&tiles)[kTiles]) {
  Fragments<4 * kTiles> a;
#pragma unroll
  for (int k = 0; k < 4 * kTiles; ++k) load_block(a.step[k], tiles, warp_in_group(), k);
  return a;
}

/// d += a b^T, for the 16-column blocks of d from `first` to `last`.
template <int kSteps, typename Tile>
__device__ inline void add_product(float (&d)[32], const Fragments<kSteps>& a, const Tile* b,
                                   int first = 0, int last = 3) {
#pragma unroll
  for (int k = 0; k < kSteps; ++k) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j < first || j > last) continue;
      uint32_t block[4];
      load_block(block, b, j, k);
      multiply_block(d, j, a.step[k], block);
    }
  }
}

/// state += values keys, a sum over the chunk's steps.
template <int kCount, typename Tile>
__device__ inline void update_state(float (&state)[kCount], const Fragments<4>& values,
                                    const Tile* keys) {
#pragma unroll
  for (int k = 0; k < 4; ++k) {
#pragma unroll
    for (int j = 0; j < ceil_div(kCount, 8); ++j) {
      uint32_t block[4];
      load_block_transposed(block, keys, k, j);
      multiply_block(state, j, values.step[k], block);
    }
  }
}

/// scores = tril(queries keys^T).
template <int kTiles>
__device__ inline void find_scores(Triangle& scores, const ChunkTile (&queries)[kTiles],
                                   const ChunkTile (&keys)[kTiles]) {
  float rows[32] = {};
  add_product(rows, load_rows(queries), keys, 0, warp_in_group());
  mask_future(rows);
  scores.store(to_fragments(rows));
}

/// Copies kColumns of each row of a chunk. Rows past the end become zeros, which add nothing.
template <int kColumns, typename Tile>
__device__ inline void copy_chunk(const Tile* tiles, const uint16_t* from, int dim,
                                  const ScanPosition& at) {
  constexpr int kPieces = kColumns / 8, kRows = kRoleThreads / kPieces;
  const int piece = threadIdx.x % kPieces;
#pragma unroll
  for (int pass = 0; pass < kChunk / kRows; ++pass) {
    const int row = pass * kRows + threadIdx.x / kPieces;
    cp_async_16(piece_address(tiles, row, piece),
                from + at.index(at.has(row) ? row : 0) * dim + 8 * piece, at.has(row));
  }
}

/// Turns a warp's output through its own columns of `tile`, so that each store fills a sector.
__device__ inline void store_output(ChunkTile& tile, const Fragments<4>& out,
                                    const ScanPosition& at) {
  const int lane = lane_index(), first_byte = 32 * warp_in_group();
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const uint32_t offset =
        swizzled_offset(i / 2 * 8 + lane / 4, first_byte + i % 2 * 16 + lane % 4 * 4);
    *reinterpret_cast<uint32_t*>(tile.bytes + offset) = movmatrix_trans(out.step[i / 4][i % 4]);
  }
  __syncwarp();
#pragma unroll
  for (int pass = 0; pass < 4; ++pass) {
    const int row = 16 * pass + lane / 2, byte = first_byte + lane % 2 * 16;
    if (!at.has(row)) continue;
    uint16_t* to =
        at.tensors.out + at.index(row) * at.tensors.value_dim + at.first_column + byte / 2;
    *reinterpret_cast<uint4*>(to) =
        *reinterpret_cast<const uint4*>(tile.bytes + swizzled_offset(row, byte));
  }
}

template <typename Op>
struct ScanShared {
  typename Op::Inputs inputs[2];
  typename Op::Prepared prepared;
};

template <typename Op>
__global__ void __launch_bounds__(2 * kRoleThreads, 1)
    chunk_scan(const __grid_constant__ ScanTensors tensors) {
  static_assert(sizeof(ScanShared<Op>) <= 99 * 1024);
  auto& shared = dynamic_shared<ScanShared<Op>>();
  const int tiles = tensors.value_dim / kChunk, block = blockIdx.x;
  const auto position = [&](int chunk) {
    return ScanPosition{tensors, block / tiles / tensors.heads, block / tiles % tensors.heads,
                        block % tiles * kChunk, chunk * kChunk};
  };
  const auto meet = [] { named_barrier_sync(kBlockBarrier, 2 * kRoleThreads); };
  const int chunks = ceil_div(tensors.steps, kChunk);

  if (warp_index() < 4) {
    const auto copy = [&](int chunk) {
      const ScanPosition at = position(chunk);
      auto& inputs = shared.inputs[chunk % 2];
      copy_chunk<Op::kKeyDim>(inputs.queries, tensors.q, Op::kKeyDim, at);
      copy_chunk<Op::kKeyDim>(inputs.keys, tensors.k, Op::kKeyDim, at);
      copy_chunk<kChunk>(inputs.values, tensors.v + at.first_column, tensors.value_dim, at);
      cp_async_commit();
    };
    typename Op::Preparer preparer{};
    copy(0);
    for (int chunk = 0; chunk < chunks; ++chunk) {
      cp_async_wait<0>();
      meet();
      if (chunk + 1 < chunks) copy(chunk + 1);
      preparer.prepare(shared.inputs[chunk % 2], shared.prepared, position(chunk));
      meet();
    }
  } else {
    typename Op::Scanner scanner{};
    for (int chunk = 0; chunk < chunks; ++chunk) {
      auto& inputs = shared.inputs[chunk % 2];
      float out[32] = {};
      meet();
      scanner.begin(out, inputs, shared.prepared);
      meet();
      store_output(inputs.values[0], scanner.finish(out, inputs, shared.prepared), position(chunk));
    }
  }
}

template <typename Op>
int launch_scan(const hawkeye_call* call) {
  const int64_t* shape = call->in[2].shape;
  const ScanTensors tensors{.q = data<uint16_t>(call->in[0]),
                            .k = data<uint16_t>(call->in[1]),
                            .v = data<uint16_t>(call->in[2]),
                            .gates = call->n_in > 3 ? data<uint16_t>(call->in[3]) : nullptr,
                            .out = data<uint16_t>(call->out[0]),
                            .steps = static_cast<int>(shape[1]),
                            .heads = static_cast<int>(shape[2]),
                            .value_dim = static_cast<int>(shape[3])};
  return launch(chunk_scan<Op>,
                {.grid = dim3(scan_blocks(call)),
                 .block = 2 * kRoleThreads,
                 .shared_bytes = sizeof(ScanShared<Op>)},
                call, tensors);
}

}  // namespace hawkeye

#endif
