#include "run/record.hpp"

#include <algorithm>
#include <fstream>

#include "evaluate/op_files.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

int fastest_correct(const RunRecord& run) {
  const RecordedCandidate* fastest = nullptr;
  for (const auto& candidate : run.candidates) {
    if (!candidate.latest().correct()) continue;
    if (!fastest || candidate.latest().time_us < fastest->latest().time_us) fastest = &candidate;
  }
  return fastest ? fastest->id : 0;
}

void fold(RunRecord& run, Started started) {
  if (started.version > kRunVersion) {
    throw bad_input("{} was written by hawkeye {}, in a later format. Upgrade hawkeye to read it.",
                    run.folder.string(), started.hawkeye);
  }
  if (run.started.time.empty()) {
    run.started = std::move(started);
  } else {
    run.started.settings = std::move(started.settings);
  }
  run.ended.reset();
}

void fold(RunRecord& run, Opened opened) { run.opened = std::move(opened); }

void fold(RunRecord& run, Attempt attempt) {
  if (attempt.id != std::ssize(run.candidates) + 1 || attempt.parent >= attempt.id) {
    throw std::out_of_range("a candidate is out of order");
  }
  if (attempt.improved) run.best_id = attempt.id;
  if (attempt.agent != 0) {
    int& stale = run.agents[attempt.agent].evaluations_since_gain;
    stale = attempt.improved || !attempt.adds.empty() ? 0 : stale + 1;
  } else if (attempt.origin == "user") {
    for (auto& [number, agent] : run.agents) agent.unseen.insert(attempt.id);
  }
  run.candidates.push_back({std::move(attempt), run.seconds});
}

void fold(RunRecord& run, Tuned tuned) {
  run.candidates.at(tuned.candidate - 1).sweep = std::move(tuned.variants);
}

void fold(RunRecord& run, Remeasured again) {
  const bool dethroned = again.candidate == run.best_id && !again.verdict.correct();
  run.candidates.at(again.candidate - 1).remeasured = std::move(again.verdict);
  if (dethroned) run.best_id = fastest_correct(run);
}

void fold(RunRecord& run, Briefed briefed) {
  AgentState& agent = run.agents[briefed.agent];
  agent.conversation = briefed.id;
  agent.draft = briefed.draft;
  agent.unseen.clear();
  if (briefed.cause != "context" && briefed.cause != "rejected") agent.evaluations_since_gain = 0;
  run.conversations.push_back({std::move(briefed)});
}

void fold(RunRecord& run, Replied replied) {
  run.usage += replied.reply.usage;
  run.usage += replied.reply.wasted;
  if (replied.dollars) run.dollars = run.dollars.value_or(0) + *replied.dollars;
  run.conversations.at(replied.conversation - 1).steps.push_back({std::move(replied.reply)});
}

void fold(RunRecord& run, Answered answer) {
  RecordedConversation& conversation = run.conversations.at(answer.conversation - 1);
  Step& step = conversation.steps.at(conversation.steps.size() - 1);
  AgentState& agent = run.agents[conversation.agent];
  if (answer.productive && !step.productive()) ++run.turns;
  if (answer.finished) agent.finished = true;
  if (answer.draft) {
    agent.draft = *std::exchange(answer.draft, std::nullopt);
    agent.edited = true;
  }
  step.answers.push_back(std::move(answer));
  if (step.complete()) agent.idle_replies = step.productive() ? 0 : agent.idle_replies + 1;
}

void fold(RunRecord& run, Ended ended) {
  run.ended = std::move(ended);
  // If the user resumes with a larger budget, those who gave up get a fresh start.
  for (auto& [number, agent] : run.agents) {
    if (agent.finished) agent.conversation = 0;
    agent.finished = false;
    agent.idle_replies = 0;
  }
}

Error voided(const RunRecord& run, const std::string& files) {
  return bad_input(
      "{0} changed after the kernels in {1} were verified, so their verdicts are void. Verify them "
      "again with `hawkeye optimize --replay {1}`, or restore the copies in {2}.",
      files, run.folder.string(), (run.folder / "sources").string());
}

}  // namespace

bool Step::productive() const { return std::ranges::any_of(answers, &Answered::productive); }

bool Step::complete() const {
  if (reply.outcome == Outcome::kRefused) return true;
  if (!reply.has_message() && reply.outcome != Outcome::kMalformed) return true;
  return answers.size() >= std::max<size_t>(reply.message.calls.size(), 1);
}

Message Step::response() const {
  Message message;
  for (const auto& answer : answers) {
    if (answer.result.call_id.empty()) {
      message.text = answer.result.text;
    } else {
      message.results.push_back(answer.result);
    }
  }
  return message;
}

std::vector<Message> RecordedConversation::messages() const {
  std::vector<Message> all = {{.text = opening}};
  for (const auto& step : steps) {
    if (step.reply.has_message()) all.push_back(step.reply.message);
    if (step.complete() && !step.answers.empty()) all.push_back(step.response());
  }
  return all;
}

const AgentState& RunRecord::agent(int number) const {
  static const AgentState blank;
  const auto found = agents.find(number);
  return found == agents.end() ? blank : found->second;
}

std::string RunRecord::source(const Attempt& candidate) const {
  const fs::path file = folder / candidate.file;
  std::string text = read_file(file);
  if (sha256(text) != candidate.hash) {
    throw bad_input(
        "{} was changed after its verdict. Put it back, and pass your copy with --from.",
        file.string());
  }
  return text;
}

fs::path RunRecord::mirrored_op_file() const {
  return fs::absolute(folder / "sources" / fs::path(settings().op.path).relative_path());
}

std::vector<SourceFile> RunRecord::sources() const {
  return opened ? users_sources(opened->op.sources) : std::vector<SourceFile>();
}

OpRequest RunRecord::op_request() const {
  OpRequest request = settings().op;
  std::error_code absent;
  const bool is_intact = fs::is_regular_file(request.path, absent) &&
                         read_file(request.path) == read_file(op_file()) &&
                         compare_sources(request.path, sources()).missing.empty();
  if (!is_intact)
    request.path = fs::exists(mirrored_op_file()) ? mirrored_op_file() : fs::absolute(op_file());
  return request;
}

void RunRecord::require_unedited_sources() const {
  const auto edited = compare_sources(op_request().path, sources()).edited;
  if (!edited.empty()) throw voided(*this, join(edited, ", "));
}

void RunRecord::require_same_sources(const std::vector<SourceFile>& now) const {
  for (const auto& source : sources()) {
    // A dry run may leave a file unread, and a module on PYTHONPATH is not read from the copies.
    const auto is_namesake = [&](const SourceFile& other) {
      return fs::path(other.path).filename() == fs::path(source.path).filename();
    };
    if (std::ranges::any_of(now, is_namesake) &&
        std::ranges::count(now, source.hash, &SourceFile::hash) == 0)
      throw voided(*this, source.path);
  }
}

const RecordedCandidate& RunRecord::root_of(const RecordedCandidate& descendant) const {
  const RecordedCandidate* root = &descendant;
  while (root->parent != 0) root = &candidate(root->parent);
  return *root;
}

std::string RunRecord::provenance(const RecordedCandidate& candidate) const {
  const RecordedCandidate& root = root_of(candidate);
  std::string text = root.origin + ' ' + root.name;
  if (candidate.origin == "model") {
    const std::string own = fmt::format("model, turn {}", candidate.turn);
    text = root.origin == "model" ? own : own + ", from " + text;
  }
  return candidate.knobs.empty() ? text : text + ", tuned";
}

void RunRecord::apply(Event event, double at_seconds) {
  seconds = at_seconds;
  std::visit([&](auto& fields) { fold(*this, std::move(fields)); }, event);
}

fs::path run_log_file(const fs::path& folder) { return folder / "events.jsonl"; }

std::vector<fs::path> find_runs(const std::vector<fs::path>& folders) {
  const auto is_run = [](const fs::path& folder) {
    std::error_code unreadable;
    return fs::exists(run_log_file(folder), unreadable);
  };
  std::vector<fs::path> runs;
  for (const auto& folder : folders) {
    std::set<fs::path> found;
    if (!is_run(folder) && fs::is_directory(folder)) {
      for (const auto& entry : fs::recursive_directory_iterator(
               folder, fs::directory_options::skip_permission_denied)) {
        if (is_run(entry.path())) found.insert(entry.path());
      }
    }
    if (found.empty()) found.insert(folder);
    runs.insert(runs.end(), found.begin(), found.end());
  }
  return runs;
}

RunRecord read_run(const fs::path& folder) {
  const fs::path file = run_log_file(folder);
  std::ifstream log(file);
  RunRecord run{.folder = folder};
  std::string text;
  // A line counts once its newline is written.
  for (int number = 1; std::getline(log, text) && !log.eof(); ++number) {
    try {
      const Json line = Json::parse(text);
      if (auto event = event_from_json(line)) run.apply(std::move(*event), line.at("seconds"));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      if (log.peek() == EOF && !Json::accept(text)) break;
      throw bad_input("{}:{} is damaged: {}. Remove the lines from there on to keep the rest.",
                      file.string(), number, clip(error.what(), 200));
    }
  }
  if (run.started.time.empty()) {
    throw bad_input(
        "{} is not a run: it has no events.jsonl that records a start. Name a folder "
        "that `hawkeye optimize` made.",
        folder.string());
  }
  return run;
}

}  // namespace hawkeye
