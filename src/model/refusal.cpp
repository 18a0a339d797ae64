#include "model/refusal.hpp"

#include <map>
#include <mutex>

#include "support/text.hpp"

namespace hawkeye {
namespace {

std::mutex refusals_mutex;
std::map<std::string, std::string> refusals;  ///< The first one's detail, by model.

}  // namespace

std::string refusal_detail(std::vector<std::string> categories, const std::string& explanation) {
  std::erase(categories, "");
  const std::string category = categories.empty() ? "no category given" : join(categories, ", ");
  return explanation.empty() ? category : category + ": " + explanation;
}

std::vector<std::string> fired_filters(const wire::Value& results) {
  std::vector<std::string> names;
  for (const auto& [name, result] : results.items()) {
    if (wire::field(result, "filtered") == true) names.push_back(name);
  }
  return names;
}

Error refusal_error(const std::string& model, const std::string& detail) {
  return bad_input(
      "{} refused on policy grounds ({}). hawkeye neither repeats nor rewords a refused request. "
      "If the refusal is mistaken, take it up with the provider.",
      model, clip(detail, 2000));
}

void note_refusal(const std::string& model, const std::string& detail) {
  const std::scoped_lock lock(refusals_mutex);
  refusals.emplace(model, detail);
}

void require_no_earlier_refusal(const std::string& model) {
  const std::scoped_lock lock(refusals_mutex);
  if (const auto found = refusals.find(model); found != refusals.end()) {
    throw bad_input("no more requests are sent, since {}",
                    refusal_error(model, found->second).what());
  }
}

}  // namespace hawkeye
