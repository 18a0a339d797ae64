#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "evaluate/evaluator.hpp"
#include "library/tuner.hpp"
#include "run/settings.hpp"

// The lines of RUN/events.jsonl (docs/runs.md). Candidates and conversations count from 1, and 0
// means none. A field may be added; a change of meaning needs a new kRunVersion.

namespace hawkeye {

constexpr int kRunVersion = 1;

/// The first line, and again at each resume with the settings that hold from then on.
struct Started {
  static constexpr const char* kType = "started";
  int version = kRunVersion;
  std::string hawkeye = HAWKEYE_VERSION;
  std::string name;  ///< The op's, as op_name gives it.
  std::string time;  ///< UTC, ISO 8601.
  RunSettings settings;
};

/// The op is loaded, and the baselines are timed.
struct Opened {
  static constexpr const char* kType = "opened";
  Machine machine;
  OpInfo op;
  std::optional<Roofline> roofline;
  std::map<std::string, double> baseline_us;
};

/// One source and its verdict. The source is in the file `file` of the run folder.
struct Attempt {
  static constexpr const char* kType = "candidate";
  int id = 0;
  std::string file;
  std::string hash;    ///< Of the source.
  std::string origin;  ///< generated, library, model or user. A tuned variant has its parent's.
  std::string name;    ///< Of the library kernel or the user's file.
  std::string note;    ///< What the model says that it tried.
  std::string knobs;   ///< What the tuner changed in the parent.
  int parent = 0;      ///< The candidate that it was edited or tuned from.
  int agent = 0;
  int turn = 0;  ///< The productive turn that made it; 0 before the model's first.
  Verdict verdict;
  double evaluation_seconds = 0;  ///< How long the verdict took, with any wait for the device.
  /// Its speed-up over the best of the time, where a doubt was settled by timing both together.
  std::optional<Ratio> over_best;
  bool improved = false;  ///< It became the best.
  /// Makes it a stepping stone: the strategies that it uses and the faster best does not.
  std::vector<std::string> adds;
};

/// A sweep of one candidate's knobs. Its finalists are candidates of their own.
struct Tuned {
  static constexpr const char* kType = "tuned";
  int candidate = 0;
  std::vector<Variant> variants;
};

/// A candidate measured again: the winner at the end, or the best after a move to another device.
struct Remeasured {
  static constexpr const char* kType = "remeasured";
  int candidate = 0;
  Verdict verdict;
};

/// The text that the model's tools edit.
struct Draft {
  std::string source;
  int parent = 0;  ///< The candidate that it descends from.
};
HAWKEYE_DECLARE_JSON(Draft);

/// A conversation begins, and ends the same agent's last one.
struct Briefed {
  static constexpr const char* kType = "conversation";
  int id = 0;
  int agent = 1;
  std::string cause;   ///< start, plateau, context, rejected, idle or resume
  bool brief = false;  ///< The opening was shortened for a small context window.
  std::string system;
  std::vector<ToolSpec> tools;
  std::string opening;  ///< The first user message.
  Draft draft;
};

struct Replied {
  static constexpr const char* kType = "reply";
  int conversation = 0;
  Reply reply;
  std::optional<double> dollars;  ///< None without prices.
};

/// What went back for one tool call. A reply without calls gets one answer, with no call_id.
struct Answered {
  static constexpr const char* kType = "answer";
  int conversation = 0;
  ToolResult result;
  bool malformed = false;   ///< An unknown tool, bad arguments, or a reply with nothing to act on.
  bool productive = false;  ///< An edit, an evaluation or a read took place.
  bool finished = false;    ///< The model ended its work.
  int candidate = 0;        ///< Whose verdict it reports.
  std::optional<Draft> draft;  ///< Where the call changed it.
};

struct Ended {
  static constexpr const char* kType = "ended";
  /// no_model, replayed, finished, idle, turns, tokens, cost, time or target
  std::string cause;
};

using Event =
    std::variant<Started, Opened, Attempt, Tuned, Remeasured, Briefed, Replied, Answered, Ended>;

/// One line of the log. `seconds` is the run's own clock, which stands still between sittings.
Json event_to_json(const Event& event, double seconds);

/// Nothing for a type that a later release added.
std::optional<Event> event_from_json(const Json& line);

}  // namespace hawkeye
