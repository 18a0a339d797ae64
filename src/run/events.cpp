#include "run/events.hpp"

namespace hawkeye {

HAWKEYE_DEFINE_JSON(Budget, turns, tokens, dollars, seconds, target_speedup)
HAWKEYE_DEFINE_JSON(RunSettings, op, arch, python, taxonomy, library, from, replay, tune_seconds,
                    model, budget, context, prompts, hints, agents, plateau, min_speedup)
HAWKEYE_DEFINE_JSON(Draft, source, parent)
HAWKEYE_DEFINE_JSON(Started, version, hawkeye, name, time, settings)
HAWKEYE_DEFINE_JSON(Opened, machine, op, roofline, baseline_us)
HAWKEYE_DEFINE_JSON(Attempt, id, file, hash, origin, name, note, knobs, parent, agent, turn,
                    verdict, evaluation_seconds, over_best, improved, adds)
HAWKEYE_DEFINE_JSON(Tuned, candidate, variants)
HAWKEYE_DEFINE_JSON(Remeasured, candidate, verdict)
HAWKEYE_DEFINE_JSON(Briefed, id, agent, cause, brief, system, tools, opening, draft)
HAWKEYE_DEFINE_JSON(Replied, conversation, reply, dollars)
HAWKEYE_DEFINE_JSON(Answered, conversation, result, malformed, productive, finished, candidate,
                    draft)
HAWKEYE_DEFINE_JSON(Ended, cause)

namespace {

template <size_t Index = 0>
std::optional<Event> parse_as(const std::string& type, const Json& line) {
  if constexpr (Index == std::variant_size_v<Event>) {
    return std::nullopt;
  } else {
    using Kind = std::variant_alternative_t<Index, Event>;
    if (type == Kind::kType) return line.get<Kind>();
    return parse_as<Index + 1>(type, line);
  }
}

}  // namespace

Json event_to_json(const Event& event, double seconds) {
  return std::visit(
      [&]<typename Kind>(const Kind& fields) {
        Json line = fields;
        line["type"] = Kind::kType;
        line["seconds"] = seconds;
        return line;
      },
      event);
}

std::optional<Event> event_from_json(const Json& line) {
  return parse_as(line.at("type").get<std::string>(), line);
}

}  // namespace hawkeye
