#pragma once

#include <string>

#include "agent/search.hpp"
#include "model/model.hpp"

namespace hawkeye {

/// Carries out the replies, and evaluates the edits, that agents above number `staying` left
/// behind.
void retire_agents(Search& search, int staying);

/// Lets the run's agents work, each from where the record says that it stands, until they finish or
/// the budget is spent. Returns the Ended::cause. If one fails, the others first log the reply that
/// they are waiting for, which is paid for.
std::string run_agents(Search& search, Model& model);

}  // namespace hawkeye
