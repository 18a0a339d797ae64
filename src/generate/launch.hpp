#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace hawkeye::generate {

/// A struct of hooks, with the initializers of its members and of its Problem.
struct Task {
  std::string type;
  std::vector<std::string> members, problem;
};

struct Launch {
  std::string family;
  std::string hooks;                    ///< The definitions of its structs.
  std::string statement;                ///< Adds it to `launches`.
  std::set<std::string> reads, writes;  ///< Buffers. The cover fills in `writes`.
  std::string header;                   ///< If not hawkeye/FAMILY/FAMILY.h.
  std::string problem = "Problem";      ///< Its type, in the family's namespace.
  std::string tuning;
  std::vector<Task> tasks;  ///< Only products have several.
  std::string common;       ///< Products of one input can be joined if this is equal.
  /// For rows that a product could compute itself, and for such a product: their buffer and sizes.
  std::string handover;
  std::optional<Task> prologue;  ///< Those rows, once it does.
};

std::string statement_of(const Launch& launch);

/// Makes `launch` do the other's work too. See <hawkeye/product/together.h>.
void join_launch(Launch& launch, const Launch& other);

/// Makes a product compute the rows that are its A. See <hawkeye/product/from_rows.h>.
void absorb_prologue(Launch& product, const Launch& rows);

}  // namespace hawkeye::generate
