// All that a kernel of the scan family includes. scan/hooks.h has the contract.
#ifndef HAWKEYE_SCAN_SCAN_H
#define HAWKEYE_SCAN_SCAN_H

#include <hawkeye/hooks/math.h>
#include <hawkeye/scan/sm90/launch.h>

#endif
