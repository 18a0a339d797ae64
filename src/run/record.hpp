#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "run/events.hpp"

// A run as its log tells it. A live run keeps its state in this same record, so whatever reads a
// run folder sees exactly what the run itself knew.

namespace hawkeye {

struct RecordedCandidate : Attempt {
  double seconds = 0;  ///< On the run's clock.
  std::optional<Verdict> remeasured;
  std::optional<std::vector<Variant>> sweep;  ///< The tuner's, if it ran on this source.

  /// The verdict that counts.
  const Verdict& latest() const { return remeasured ? *remeasured : verdict; }
};

/// A reply and what went back for it.
struct Step {
  Reply reply;
  std::vector<Answered> answers;  ///< In the order of the calls. Their drafts are not kept here.

  bool productive() const;
  /// False while an answer is owed, as when the run was cut off there.
  bool complete() const;
  /// The answers as one user message.
  Message response() const;
};

struct RecordedConversation : Briefed {
  std::vector<Step> steps;

  /// What the model saw and wrote, from the opening on. An incomplete step has no response.
  std::vector<Message> messages() const;
};

/// Where one agent stands.
struct AgentState {
  int conversation = 0;
  Draft draft;
  bool edited = false;   ///< The model has written or edited a draft.
  int idle_replies = 0;  ///< In a row.
  int evaluations_since_gain = 0;
  bool finished = false;
  std::set<int> unseen;  ///< The user's candidates that came after its conversation began.
};

struct RunRecord {
  fs::path folder;
  Started started;  ///< The first start's name and time, with the latest settings.
  std::optional<Opened> opened;
  std::deque<RecordedCandidate> candidates;
  std::deque<RecordedConversation> conversations;
  std::map<int, AgentState> agents;
  std::optional<Ended> ended;  ///< None while it runs, and if it was cut off.

  int best_id = 0;
  int turns = 0;  ///< Productive ones.
  Usage usage;
  std::optional<double> dollars;
  double seconds = 0;

  const RunSettings& settings() const { return started.settings; }
  const RecordedCandidate& candidate(int id) const { return candidates.at(id - 1); }
  const RecordedConversation& conversation(int id) const { return conversations.at(id - 1); }

  /// Blank for an agent that has not begun.
  const AgentState& agent(int number) const;

  /// The fastest correct candidate; null if there is none.
  const RecordedCandidate* best() const { return best_id ? &candidate(best_id) : nullptr; }

  std::string source(const Attempt& candidate) const;

  /// The copy of the op file, as it was when the run began.
  fs::path op_file() const { return folder / "op.py"; }

  /// The op file among the copies of its sources, which lie around it as the originals did.
  fs::path mirrored_op_file() const;

  /// The files that the op ran or read when it was opened.
  std::vector<SourceFile> sources() const;

  /// The op's request, with the user's file if that is unchanged and none of its sources is gone,
  /// and else with the copies.
  OpRequest op_request() const;

  /// Throws bad_input if a source was edited, which voids every verdict.
  void require_unedited_sources() const;

  /// Throws bad_input unless the op has just been seen to read the same files as before.
  void require_same_sources(const std::vector<SourceFile>& now) const;

  /// The oldest ancestor of a candidate, which may be itself.
  const RecordedCandidate& root_of(const RecordedCandidate& descendant) const;

  /// "library gemm_bf16/sm_90.cu, tuned", "model, turn 12, from library softmax_bf16/sm_90.cu".
  std::string provenance(const RecordedCandidate& candidate) const;

  void apply(Event event, double at_seconds);
};

/// Reads a run, which may be live or cut off: a torn last line is left out. Throws bad_input if the
/// folder is not a run, is damaged, or was written in a later format.
RunRecord read_run(const fs::path& folder);

/// The runs that these folders stand for. One that is no run, such as a suite's, gives the runs
/// under it; with none there it is kept, for read_run to refuse.
std::vector<fs::path> find_runs(const std::vector<fs::path>& folders);

/// The log's place in a run folder.
fs::path run_log_file(const fs::path& folder);

}  // namespace hawkeye
