#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "model/refusal.hpp"
#include "support/assets.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/text.hpp"
#include "synth/proposer.hpp"

namespace hawkeye::synth {
namespace {

constexpr size_t kMessagesPerConversation = 40;
constexpr size_t kChainsRecalled = 200;

std::string composer_prompt() {
  std::vector<std::string> lines;
  for (const auto& op : operators()) {
    std::string line = fmt::format("- `{}`, rank {}: `{}`", op.name, fmt::join(op.ranks, " or "),
                                   replace_all(op.forward, "{self}", op.member));
    for (const auto& [name, values] : op.options) {
      line += name == "out" ? "; out" : fmt::format("; {} in {}", name, fmt::join(values, ", "));
    }
    lines.push_back(line);
  }
  return replace_all(asset_text("src/synth/composer.md"), "{operators}", join(lines, "\n"));
}

class ModelProposer : public Proposer {
 public:
  explicit ModelProposer(const ModelSettings& settings) : model_(settings) { model_.check(); }

  Proposal next() override {
    if (waiting_.empty()) ask();
    Proposal proposal = std::move(waiting_.front());
    waiting_.pop_front();
    return proposal;
  }

  Usage usage() const override { return usage_; }

 private:
  void begin() {
    conversation_.emplace(composer_prompt(), std::vector<ToolSpec>{tool_});
    const size_t recalled = std::min(chains_.size(), kChainsRecalled);
    const std::string earlier = join({chains_.end() - recalled, chains_.end()}, ", ");
    conversation_->add(
        {.text = "Propose tasks." + (earlier.empty() ? "" : " These are taken: " + earlier)});
  }

  /// Queues at least one proposal, so that a model that gives none still uses up its tries.
  void ask() {
    if (!conversation_ || conversation_->messages().size() > kMessagesPerConversation) begin();
    Reply reply = model_.reply(*conversation_, {.progress = [](const std::string& doing) {
      log::status("model: " + doing);
    }});
    usage_ += reply.usage;
    usage_ += reply.wasted;
    if (reply.outcome == Outcome::kRefused) {
      throw refusal_error(model_.settings().model, reply.detail);
    }
    if (!reply.has_message()) {
      if (reply.outcome == Outcome::kContextOverflow && conversation_->messages().size() == 1) {
        throw machine_lacks("the model's context window is too small: {}. Give it a larger one.",
                            reply.detail);
      }
      conversation_.reset();
      waiting_.push_back({.fault = reply.detail});
      return;
    }
    Message response;
    for (const auto& call : reply.message.calls) response.results.push_back(answer(call));
    if (response.results.empty()) {
      waiting_.push_back({.fault = "the reply calls no tool."});
      response.text = "Call `propose_task`.";
    }
    conversation_->add(std::move(reply.message));
    conversation_->add(std::move(response));
  }

  ToolResult answer(const ToolCall& call) {
    ToolResult result{.call_id = call.id, .name = call.name};
    try {
      if (call.name != tool_.name) throw bad_input("the only tool is `{}`.", tool_.name);
      Graph graph = Graph::from_json(Json::parse(call.arguments, nullptr, false));
      const bool repeated = std::ranges::count(chains_, graph.name()) > 0;
      result.text = repeated ? "That chain is taken. Propose others." : "Well formed. Go on.";
      if (!repeated) chains_.push_back(graph.name());
      waiting_.push_back({.graph = std::move(graph)});
    } catch (const Error& error) {
      result.text = error.what();
      result.error = true;
      waiting_.push_back({.fault = result.text});
    }
    return result;
  }

  Model model_;
  ToolSpec tool_ = Json::parse(asset_text("src/synth/composer_tool.json")).get<ToolSpec>();
  std::optional<Conversation> conversation_;
  std::deque<Proposal> waiting_;
  std::vector<std::string> chains_;
  Usage usage_;
};

}  // namespace

std::unique_ptr<Proposer> model_proposer(const ModelSettings& settings) {
  return std::make_unique<ModelProposer>(settings);
}

}  // namespace hawkeye::synth
