#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "evaluate/op.hpp"

// A pattern reads `bfloat16[M,K], bfloat16[N,K] -> bfloat16[M,N]`. An equal name means an equal
// size, a number is that size, `_` is any size, and a leading `...` is any number of axes.

namespace hawkeye {

/// The patterns on a kernel's `// signature:` lines.
std::vector<std::string> declared_patterns(std::string_view source);

/// Whether every shape of the op fits. A malformed pattern fits nothing.
bool fits(std::string_view pattern, const OpInfo& op);

/// The op's dtypes and ranks, at any size.
std::string loose_pattern(const Signature& signature);

}  // namespace hawkeye
