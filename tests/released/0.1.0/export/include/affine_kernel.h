/* The C interface of affine. hawkeye/kernel.h describes a call, and README.md lists the tensors
   and the sizes that were verified. These functions do not check that list. */
#ifndef AFFINE_KERNEL_H
#define AFFINE_KERNEL_H

#include <hawkeye/kernel.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes that call->workspace and call->prepared must have. Either may be 0. */
size_t affine_kernel_workspace(const hawkeye_call* call);
size_t affine_kernel_prepared_size(const hawkeye_call* call);

/* Call this before the first run, and again when the weights or the sizes change. */
int affine_kernel_prepare(const hawkeye_call* call);

/* Queues the work on call->stream. Returns HAWKEYE_OK, HAWKEYE_UNSUPPORTED or a launch error. */
int affine_kernel_run(const hawkeye_call* call);

#ifdef __cplusplus
}
#endif

#endif
