// What `hawkeye doctor` compiles, as a kernel of any target.
#include <hawkeye/kernel.h>

#if defined(__HIP__)
#include <hip/hip_runtime.h>
#endif
#if defined(__CUDACC__) || defined(__HIP__)
__global__ void probe(float* out) { *out = 1; }
#endif

int hawkeye_run(const hawkeye_call*) { return HAWKEYE_UNSUPPORTED; }
