#include "agent/arguments.hpp"
#include "agent/briefing.hpp"
#include "agent/mcp.hpp"
#include "agent/outcome.hpp"
#include "evaluate/op_files.hpp"
#include "support/error.hpp"

namespace hawkeye {
namespace {

constexpr int kClientAgent = 1;
constexpr size_t kClientHeaderBytes = 20'000;  // Clients cut off long results.

}  // namespace

McpSession::McpSession(RunSettings defaults, WorkerSource workers, std::function<bool()> cancelled)
    : defaults_(std::move(defaults)),
      worker_source_(std::move(workers)),
      cancelled_(std::move(cancelled)),
      prompts_(defaults_.prompts),
      tools_{prompts_.tool("open_op")} {
  for (const auto& name : Toolbox::names(defaults_)) tools_.push_back(prompts_.tool(name));
}

ToolResult McpSession::call(const std::string& name, const Json& arguments,
                            const std::string& client) {
  try {
    if (name == "open_op") return open_op(arguments);
    if (!toolbox_) {
      const std::string cause = failure_.empty() ? "" : " The last one failed: " + failure_;
      return {.text = "No op is open. Call open_op first." + cause, .error = true};
    }
    return use_tool(name, arguments, client);
  } catch (const std::exception& error) {
    std::string text = error.what();
    if (run_ && !run_->record().opened) {
      run_->discard();
    } else if (run_) {
      text += fmt::format("\nThe run is saved. To go on, call open_op on {}.",
                          fs::absolute(run_->record().folder).string());
    }
    close();
    failure_ = text;
    return {.text = text, .error = true};
  }
}

const Workers& McpSession::workers_for(const std::string& arch) {
  if (!workers_.contains(arch)) workers_.emplace(arch, worker_source_(arch));
  return workers_.at(arch);
}

void McpSession::close() {
  failure_.clear();
  toolbox_.reset();
  search_.reset();
  run_.reset();
}

ToolResult McpSession::open_op(Json arguments) {
  const std::string fault = mend_arguments(prompts_.tool("open_op"), arguments);
  if (!fault.empty()) return {.text = fault, .error = true};
  close();
  const fs::path path = arguments["path"].get<std::string>();
  std::string arch = arguments.value("arch", "");
  if (fs::is_directory(path)) {
    run_ = Run::reopen(path);
    run_->record().require_unedited_sources();
    RunSettings settings = run_->record().settings();
    settings.model = {};
    settings.context = defaults_.context;
    arch = settings.arch;
    run_->start(settings);
  } else {
    RunSettings settings = defaults_;
    name_op(settings.op, path);
    settings.op.sets = arguments.value("set", settings.op.sets);
    run_ = create_run(arguments.value("out", ""), settings, workers_for(arch));
  }
  search_ = std::make_unique<Search>(*run_, workers_for(arch), "");
  search_->seed();
  toolbox_ = std::make_unique<Toolbox>(*search_, kClientAgent, kClientHeaderBytes, cancelled_);

  const RunRecord& run = run_->record();
  const int id = begin_conversation(*search_, kClientAgent,
                                    run.conversations.empty() ? "start" : "resume", Length::kFull);
  const RecordedConversation& conversation = run.conversation(id);
  return {.text = fmt::format("{}\n{}\nThe run's folder is {}.", conversation.system,
                              conversation.opening, fs::absolute(run.folder).string())};
}

ToolResult McpSession::use_tool(const std::string& name, const Json& arguments,
                                const std::string& client) {
  const RunRecord& run = run_->record();
  const int id = run.agents.at(kClientAgent).conversation;
  const ToolCall call{.id = fmt::format("call_{}_{}", id, run.conversation(id).steps.size() + 1),
                      .name = name,
                      .arguments = to_text(arguments)};
  run_->append(Replied{
      .conversation = id,
      .reply = {
          .message = {.role = Role::kAssistant, .calls = {call}, .author = "mcp/" + client}}});
  const Answered answer = toolbox_->answer_latest_reply().answers.front();
  if (!answer.finished) return answer.result;

  toolbox_->evaluate_leftovers();
  search_->conclude("finished");
  const ToolResult outcome{.text = outcome_text(run)};
  close();
  return outcome;
}

}  // namespace hawkeye
