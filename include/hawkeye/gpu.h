// What NVIDIA and AMD chips spell alike, for code that serves both: launch, LaunchShape, ceil_div,
// pack_bf16 and unpack_bf16.
#ifndef HAWKEYE_GPU_H
#define HAWKEYE_GPU_H

#ifdef __HIP__
#include <hawkeye/gfx950/bf16.h>
#include <hawkeye/gfx950/launch.h>
#else
#include <hawkeye/cuda/bf16.h>
#include <hawkeye/cuda/launch.h>
#endif

#endif
