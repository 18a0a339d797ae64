// The part of <math.h> that device headers use, beside what emulated_device.h has.
#pragma once

#ifdef EMULATOR_MODEL
#include_next <math.h>
#else
#define NAN __builtin_nanf("")
#define copysignf __builtin_copysignf
#define cosf __builtin_cosf
#define fabsf __builtin_fabsf
#define floorf __builtin_floorf
#define logf __builtin_logf
#define powf __builtin_powf
#define rintf __builtin_rintf
#define sinf __builtin_sinf
#endif
