/* The interface between hawkeye and a kernel. One source file defines hawkeye_run. */
#ifndef HAWKEYE_KERNEL_H
#define HAWKEYE_KERNEL_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
  HAWKEYE_F32,
  HAWKEYE_F64,
  HAWKEYE_F16,
  HAWKEYE_BF16,
  HAWKEYE_F8_E4M3,
  HAWKEYE_F8_E5M2,
  HAWKEYE_F8_E8M0,
  HAWKEYE_F4_E2M1_X2,
  HAWKEYE_I8,
  HAWKEYE_U8,
  HAWKEYE_I16,
  HAWKEYE_I32,
  HAWKEYE_I64,
  HAWKEYE_BOOL
} hawkeye_dtype;

/* Dense, row-major, in the target's memory, aligned to 64 bytes or more. */
typedef struct {
  void* data;
  hawkeye_dtype dtype;
  int32_t ndim;
  int64_t shape[8];
} hawkeye_tensor;

typedef struct {
  /* forward's tensors, then parameters, buffers and other tensor attributes. Read-only, except
     those that the op itself updates in place, which are verified like outputs. */
  const hawkeye_tensor* in;
  int32_t n_in;
  int32_t n_arguments;       /* how many of `in` come from forward */
  const hawkeye_tensor* out; /* every element must be written */
  int32_t n_out;
  const double* scalars; /* forward's plain numbers, in order */
  int32_t n_scalars;
  void* workspace; /* hawkeye_workspace(call) bytes; contents undefined at every call */
  void* prepared;  /* hawkeye_prepared_size(call) bytes, written only by hawkeye_prepare */
  void* stream;    /* cudaStream_t or hipStream_t; null on the CPU */
} hawkeye_call;

enum { HAWKEYE_OK = 0, HAWKEYE_UNSUPPORTED = -1 }; /* any other value is a launch error */

#ifdef __cplusplus
extern "C" {
#endif
int hawkeye_run(const hawkeye_call* call);

/* The rest is optional. */
size_t hawkeye_workspace(const hawkeye_call* call);
/* Repacks weights, once per set of weights, and is timed apart. Forward's tensors have null data.
 */
size_t hawkeye_prepared_size(const hawkeye_call* call);
int hawkeye_prepare(const hawkeye_call* call);
#ifdef __cplusplus
}
#endif

#endif
