#include "agent/loop.hpp"

#include <algorithm>
#include <atomic>

#include "agent/briefing.hpp"
#include "agent/budget.hpp"
#include "agent/toolbox.hpp"
#include "model/refusal.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/parallel.hpp"

namespace hawkeye {
namespace {

constexpr int kIdleRepliesToRestart = 8;
constexpr int kIdleRepliesToStop = 12;
// Longer conversations cost more for each turn, and are followed less well.
constexpr int64_t kLongestContext = 200'000;
constexpr int64_t kBytesPerToken = 3;  // Code is dense.

/// What the agents share beside the search.
struct Team {
  Search& search;
  Model& model;
  int64_t context_tokens;
  std::atomic<int> pending_turns = 0;
  std::atomic<bool> failed = false;
};

int64_t tokens_in(const Message& message) {
  size_t bytes = message.text.size();
  for (const auto& call : message.calls) bytes += call.arguments.size();
  for (const auto& result : message.results) bytes += result.text.size();
  return static_cast<int64_t>(bytes) / kBytesPerToken;
}

Error refused_run(const std::string& model, const Reply& reply) {
  return bad_input("{}\nResumed with --model none, the run ends with the kernels that it has.",
                   refusal_error(model, reply.detail).what());
}

/// A resume must not send a refused request again either.
void require_no_refusal(const RunRecord& run, const std::string& model) {
  for (const auto& conversation : run.conversations) {
    if (conversation.steps.empty()) continue;
    const Reply& last = conversation.steps.back().reply;
    if (last.outcome == Outcome::kRefused && last.message.author == model) {
      throw refused_run(model, last);
    }
  }
}

class Agent {
 public:
  Agent(Team& team, int number)
      : team_(team),
        run_(team.search.run()),
        number_(number),
        toolbox_(team.search, number, std::min<int64_t>(team.context_tokens / 4, 40'000),
                 [&team] { return team.failed.load(); }) {}

  std::string work() {
    rejoin();
    std::optional<std::string> end;
    while (!(end = claim_turn())) {
      if (const auto cause = cause_to_restart()) restart(*cause);
      take_turn();
      --team_.pending_turns;
    }
    if (!team_.failed) toolbox_.evaluate_leftovers();
    return *end;
  }

 private:
  AgentState state() const { return run_.view()->agent(number_); }

  /// Takes up the conversation that an earlier sitting left, unless its rules no longer hold or the
  /// user has brought another kernel.
  void rejoin() {
    toolbox_.catch_up();
    if (!state().unseen.empty()) {
      toolbox_.evaluate_leftovers();  // The user's kernel may take the working one's place.
      return;
    }
    const int id = state().conversation;
    if (id == 0) return;
    const RecordedConversation earlier = run_.view()->conversation(id);
    if (!earlier.steps.empty() && earlier.steps.back().reply.outcome == Outcome::kRefused) return;
    if (earlier.system == system_prompt(team_.search) &&
        Json(earlier.tools) == Json(offered_tools(team_.search))) {
      adopt(earlier);
    }
  }

  void adopt(const RecordedConversation& recorded) {
    conversation_.emplace(recorded.system, recorded.tools);
    conversation_->add({.text = recorded.opening});
    id_ = recorded.id;
    brief_ = recorded.brief;
    after_rejection_ = recorded.cause == "rejected";
    opening_tokens_ =
        tokens_in({.text = recorded.system + recorded.opening + to_text(recorded.tools)});
    tokens_ = opening_tokens_;
    last_outcome_ = Outcome::kComplete;
    for (const auto& step : recorded.steps) extend(step);
  }

  void extend(const Step& step) {
    last_outcome_ = step.reply.outcome;
    if (step.reply.has_message()) {
      // Not every server's count can be believed, so the bytes set a floor.
      tokens_ = std::max(step.reply.usage.total(), tokens_ + tokens_in(step.reply.message));
      conversation_->add(step.reply.message);
    }
    if (step.answers.empty()) return;
    // Many chat templates insist that the roles alternate.
    if (!step.reply.has_message()) conversation_->add({.role = Role::kAssistant});
    Message response = step.response();
    tokens_ += tokens_in(response);
    conversation_->add(std::move(response));
  }

  /// Why there is no next turn; or nothing, and the turn is this agent's.
  std::optional<std::string> claim_turn() {
    const auto lock = run_.view();
    if (state().finished || team_.failed) return "finished";
    if (state().idle_replies >= kIdleRepliesToStop) return "idle";
    auto cause = budget_spent(run_, team_.pending_turns);
    if (!cause) ++team_.pending_turns;
    return cause;
  }

  bool only_opening() const { return conversation_->messages().size() == 1; }

  std::optional<std::string> cause_to_restart() const {
    const AgentState now = state();
    if (!conversation_) return now.draft.source.empty() ? "start" : "resume";
    if (last_outcome_ == Outcome::kContextOverflow) return "context";
    if (last_outcome_ == Outcome::kRejected) return "rejected";
    if (only_opening()) return std::nullopt;
    if (now.evaluations_since_gain >= team_.search.settings().plateau) return "plateau";
    if (now.idle_replies == kIdleRepliesToRestart) return "idle";
    // The last quarter is left for a reply. A window that seems too small is left to overflow.
    const int64_t room = team_.context_tokens - opening_tokens_;
    if (room > team_.context_tokens / 8 && tokens_ > opening_tokens_ + room * 3 / 4)
      return "context";
    return std::nullopt;
  }

  void restart(const std::string& cause) {
    constexpr int64_t kSmallWindow = 12'000;
    const Length length =
        team_.context_tokens < kSmallWindow || opening_overflowed_ ? Length::kBrief : Length::kFull;
    if (cause != "start") {
      team_.search.say(fmt::format("      agent {} starts a new conversation: {}", number_, cause));
    }
    const int id = begin_conversation(team_.search, number_, cause, length);
    adopt(run_.view()->conversation(id));
  }

  void take_turn() {
    run_.reserve_space();
    const Reply reply = team_.model.reply(
        *conversation_,
        {.cancelled = [&] { return deadline_reached(run_).has_value(); },
         .progress =
             [&](const std::string& doing) { team_.search.show_status("model: " + doing); }});
    Replied event{.conversation = id_, .reply = reply};
    if (const auto& prices = team_.model.settings().prices) {
      event.dollars = reply.usage.cost(*prices) + reply.wasted.cost(*prices);
    }
    store(std::move(event));
    require_way_on(reply);
    extend(toolbox_.answer_latest_reply());
  }

  void store(Replied event) {
    try {
      run_.append(std::move(event));
    } catch (const Error& error) {
      throw machine_lacks("the model's reply could not be stored, and nothing was done with it: {}",
                          error.what());
    }
  }

  /// Throws where another conversation would only end in the same way.
  void require_way_on(const Reply& reply) {
    if (reply.outcome == Outcome::kRefused) throw refused_run(team_.model.settings().model, reply);
    if (reply.outcome == Outcome::kContextOverflow && only_opening()) {
      opening_overflowed_ = true;
      if (!brief_) return;
      throw machine_lacks(
          "the model's context window is too small for the task, which needs about "
          "{} tokens: {}. Give the server a larger one.",
          opening_tokens_, reply.detail);
    }
    if (reply.outcome == Outcome::kRejected) {
      constexpr size_t kOneExchange = 3;
      if (after_rejection_ && conversation_->messages().size() <= kOneExchange) {
        throw bad_input("{}", reply.detail);
      }
      log::warning(reply.detail);
    }
  }

  Team& team_;
  Run& run_;
  int number_;
  Toolbox toolbox_;

  std::optional<Conversation> conversation_;
  int id_ = 0;
  bool brief_ = false, after_rejection_ = false;
  int64_t opening_tokens_ = 0, tokens_ = 0;
  Outcome last_outcome_ = Outcome::kComplete;
  bool opening_overflowed_ = false;  ///< In this sitting: the next may have a larger window.
};

}  // namespace

void retire_agents(Search& search, int staying) {
  const auto agents = search.run().view()->agents;
  for (const auto& [number, state] : agents) {
    if (number <= staying) continue;
    Toolbox toolbox(search, number, 0, {});
    toolbox.catch_up();
    toolbox.evaluate_leftovers();
  }
}

std::string run_agents(Search& search, Model& model) {
  require_no_refusal(*search.run().view(), model.settings().model);
  const int64_t known = std::min(model.context_tokens().value_or(kLongestContext), kLongestContext);
  Team team{search, model, model.settings().context_tokens.value_or(known)};
  std::vector<std::string> causes(search.settings().agents);
  parallel_for(causes.size(), search.settings().agents, [&](size_t i) {
    try {
      causes[i] = Agent(team, static_cast<int>(i) + 1).work();
    } catch (...) {
      team.failed = true;
      throw;
    }
  });
  const auto finished = std::ranges::count(causes, "finished");
  if (finished == std::ssize(causes)) return "finished";
  return budget_spent(search.run()).value_or(finished > 0 ? "finished" : "idle");
}

}  // namespace hawkeye
