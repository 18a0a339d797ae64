// Gives the kernel's functions names of their own, and defaults for those that it leaves out.
#pragma GCC visibility push(hidden)
#include <hawkeye/kernel.h>
#pragma GCC visibility pop

#pragma weak hawkeye_workspace
#pragma weak hawkeye_prepared_size
#pragma weak hawkeye_prepare

#pragma GCC visibility push(default)
#include <affine_kernel.h>

size_t affine_kernel_workspace(const hawkeye_call* call) {
  return hawkeye_workspace ? hawkeye_workspace(call) : 0;
}

size_t affine_kernel_prepared_size(const hawkeye_call* call) {
  return hawkeye_prepared_size ? hawkeye_prepared_size(call) : 0;
}

int affine_kernel_prepare(const hawkeye_call* call) {
  return hawkeye_prepare ? hawkeye_prepare(call) : HAWKEYE_OK;
}

int affine_kernel_run(const hawkeye_call* call) { return hawkeye_run(call); }
#pragma GCC visibility pop
