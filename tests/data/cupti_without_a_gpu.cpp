// Prepares the counters named on the command line for a GH100, and prints those that are kept.
// CUPTI's host side is real, and needs no GPU; only the calls that find the chip are replaced.
#include <cstdio>

#include "runner/device/cupti_counters.cpp"

CUresult cuCtxGetCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice*) { return CUDA_SUCCESS; }
CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* chip) {
  chip->pChipName = "GH100";
  return CUPTI_SUCCESS;
}

int main(int argc, char** argv) {
  if (const char* error = hk_counters_prepare(argv + 1, argc - 1)) std::puts(error);
  for (const char* name : metrics) std::puts(name);
}
