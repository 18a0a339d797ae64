#pragma once

#include <vector>

#include "generate/flow.hpp"
#include "generate/term.hpp"

namespace hawkeye::generate {

Kind kind_of(const Value& value);

/// How a quotient of floats is found.
enum class Division {
  kByReciprocal,  ///< Off by a unit of the last place at most.
  kExact,         ///< For an op that rounds to integers or to FP8, where such a unit can show.
};

/// One element of a value that `is_elementwise`, from the same element of its inputs.
TermId compute_element(Terms& terms, const Value& value, std::vector<TermId> inputs,
                       Division division);

}  // namespace hawkeye::generate
