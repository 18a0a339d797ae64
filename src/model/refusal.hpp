#pragma once

#include <string>
#include <vector>

#include "model/wire.hpp"
#include "support/error.hpp"

// A refusal on policy grounds ends the work. It is never repeated, reworded or argued with.

namespace hawkeye {

/// "category: explanation", from whichever of them the provider gave.
std::string refusal_detail(std::vector<std::string> categories, const std::string& explanation);

/// The filters that fired, in Azure's form: {"hate": {"filtered": true}, ...}.
std::vector<std::string> fired_filters(const wire::Value& results);

/// What ends the command. `detail` is the refused reply's.
Error refusal_error(const std::string& model, const std::string& detail);

/// After a refusal, this process asks that model nothing more: another agent, or a suite's next
/// shape of the op, would send much the same request.
void note_refusal(const std::string& model, const std::string& detail);
void require_no_earlier_refusal(const std::string& model);

}  // namespace hawkeye
