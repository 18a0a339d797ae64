#pragma once

#include "generate/hook.hpp"

// Writes by indices into an input, such as a cache: `aten.index_copy` and `aten.index_put`. The
// launch that computes the values stores them at those places.

namespace hawkeye::generate {

/// Declines any other use of those operators.
void check_scatter(const Flow& flow, const Value& scatter);

/// Where the element `at` of a Result with a `scatter` goes, in its buffer.
Index scattered_place(Hook& hook, Terms& terms, const Indexer& indexer, const Flow& flow,
                      const Result& result, Coordinates at);

}  // namespace hawkeye::generate
