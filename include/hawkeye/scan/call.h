// The calls that chunked scans serve: BF16 tensors of [batch, time, head, dim].
#ifndef HAWKEYE_SCAN_CALL_H
#define HAWKEYE_SCAN_CALL_H

#include <hawkeye/call.h>
#include <hawkeye/scan/tile.h>

namespace hawkeye {

/// Whether the call starts with BF16 q, k and v, and returns one tensor like v, with 64 or 128
/// values per head.
inline bool is_scan_call(const hawkeye_call* call, int inputs) {
  if (!has_arity(call, inputs, 1) || call->n_scalars != 0) return false;
  const hawkeye_tensor &q = call->in[0], &k = call->in[1], &v = call->in[2], &out = call->out[0];
  if (!is(q, HAWKEYE_BF16, 4) || !is(k, HAWKEYE_BF16, 4) || !is(v, HAWKEYE_BF16, 4) ||
      !is(out, HAWKEYE_BF16, 4) || !same_shape(q, k) || !same_shape(v, out)) {
    return false;
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (q.shape[axis] != v.shape[axis] || v.shape[axis] < 1) return false;
  }
  constexpr int64_t kLimit = int64_t{1} << 30;  // Coordinates and the grid are 32-bit.
  return (v.shape[3] == 64 || v.shape[3] == 128) && v.shape[1] <= kLimit &&
         v.shape[0] * v.shape[2] * v.shape[3] <= kLimit;
}

/// The same, with keys as wide as the values.
inline bool is_square_scan_call(const hawkeye_call* call, int inputs) {
  return is_scan_call(call, inputs) && same_shape(call->in[0], call->in[2]);
}

/// The same, followed by a BF16 gate per step and head.
inline bool is_gated_scan_call(const hawkeye_call* call) {
  if (!is_square_scan_call(call, 4)) return false;
  const hawkeye_tensor &v = call->in[2], &gates = call->in[3];
  return is(gates, HAWKEYE_BF16, 3) && gates.shape[0] == v.shape[0] &&
         gates.shape[1] == v.shape[1] && gates.shape[2] == v.shape[2];
}

/// How many blocks it takes to give each 64 value columns of a head.
inline int scan_blocks(const hawkeye_call* call) {
  const int64_t* shape = call->in[2].shape;
  return static_cast<int>(shape[0] * shape[2] * shape[3] / kChunk);
}

}  // namespace hawkeye

#endif
