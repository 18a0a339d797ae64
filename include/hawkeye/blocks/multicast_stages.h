// A released path, kept for the kernels that include it.
#ifndef HAWKEYE_BLOCKS_MULTICAST_STAGES_H
#define HAWKEYE_BLOCKS_MULTICAST_STAGES_H

#include <hawkeye/pipeline/stages.h>

namespace hawkeye {

template <int kStages, int kBlocks, int kConsumerWarps>
using MulticastStages = StageRing<kStages, kConsumerWarps, kBlocks>;

}  // namespace hawkeye

#endif
