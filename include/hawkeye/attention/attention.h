// The attention family. hooks.h has its contract.
#ifndef HAWKEYE_ATTENTION_ATTENTION_H
#define HAWKEYE_ATTENTION_ATTENTION_H

#include <hawkeye/attention/hooks.h>
#include <hawkeye/attention/sm90/launch.h>
#include <hawkeye/hooks/math.h>

#endif
