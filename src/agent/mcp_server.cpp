// The wire side of MCP: JSON-RPC, one message a line, in both the revisions that open with
// `initialize` and those that name their version in each request.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <iostream>
#include <thread>

#include "agent/mcp.hpp"
#include "support/error.hpp"

namespace hawkeye {
namespace {

constexpr std::string_view kStatelessRevision = "2026-07-28";
constexpr std::array<std::string_view, 4> kHandshakeRevisions = {"2025-11-25", "2025-06-18",
                                                                 "2025-03-26", "2024-11-05"};

enum RpcError {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kUnsupportedRevision = -32022,
};

/// Null unless `object` is one and has the field.
Json member(const Json& object, const char* name) {
  return object.is_object() ? object.value(name, Json()) : Json();
}

struct Request {
  Json id;
  Json params;

  Json meta(const char* name) const { return member(member(params, "_meta"), name); }
  Json revision() const { return meta("io.modelcontextprotocol/protocolVersion"); }
};

Json server_info() { return {{"name", "hawkeye"}, {"version", HAWKEYE_VERSION}}; }

/// Tool calls run in order on a thread of their own, so that pings and cancellations get through.
class McpServer {
 public:
  McpServer(const RunSettings& defaults, const WorkerSource& workers)
      : session_(defaults, workers, [this] { return cancelled_ || closing_; }) {}

  void serve() {
    const std::jthread caller([this] { run_calls(); });
    const std::jthread heartbeat([this] { report_progress(); });
    for (std::string line; std::getline(std::cin, line);) {
      if (line.find_first_not_of(" \t\r") != std::string::npos)
        receive(Json::parse(line, nullptr, false));
    }
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }

 private:
  void send(Json message) {
    message["jsonrpc"] = "2.0";
    const std::scoped_lock lock(output_mutex_);
    write_all(STDOUT_FILENO, to_text(message) + '\n');
  }

  void refuse(const Json& id, RpcError code, const std::string& text, const Json& data = {}) {
    Json error = {{"code", code}, {"message", text}};
    if (!data.is_null()) error["data"] = data;
    send({{"id", id}, {"error", error}});
  }

  void respond(const Request& request, Json result) {
    if (!request.revision().is_null()) {
      result["resultType"] = "complete";
      result["_meta"] = {{"io.modelcontextprotocol/serverInfo", server_info()}};
    }
    send({{"id", request.id}, {"result", std::move(result)}});
  }

  void receive(const Json& message) {
    const Request request{member(message, "id"), member(message, "params")};
    const Json method = member(message, "method");
    if (message.is_discarded()) {
      refuse(nullptr, kParseError, "The line is not JSON.");
    } else if (!method.is_string()) {
      if (!message.contains("result") && !message.contains("error")) {
        refuse(request.id, kInvalidRequest, "A request is one object with a method.");
      }
    } else if (request.id.is_null()) {
      if (method == "notifications/cancelled") cancel(member(request.params, "requestId"));
    } else if (!request.revision().is_null() && request.revision() != kStatelessRevision) {
      refuse(request.id, kUnsupportedRevision, "Unsupported protocol version",
             {{"supported", Json::array({kStatelessRevision})}, {"requested", request.revision()}});
    } else {
      dispatch(method, request);
    }
  }

  void dispatch(const std::string& method, const Request& request) {
    Json description = {{"capabilities", {{"tools", Json::object()}}},
                        {"instructions", session_.instructions()}};
    const Json cacheable = {{"ttlMs", 0}, {"cacheScope", "private"}};
    if (method == "initialize") {
      const Json asked = member(request.params, "protocolVersion");
      const bool known =
          std::ranges::any_of(kHandshakeRevisions, [&](auto name) { return asked == name; });
      description.update({{"protocolVersion", known ? asked : Json(kHandshakeRevisions[0])},
                          {"serverInfo", server_info()}});
      const std::scoped_lock lock(mutex_);
      client_ = member(request.params, "clientInfo");
      respond(request, description);
    } else if (method == "server/discover") {
      description.update(cacheable);
      description.update(
          {{"supportedVersions", Json::array({kStatelessRevision})}, {"resultType", "complete"}});
      respond(request, description);
    } else if (method == "ping") {
      respond(request, Json::object());
    } else if (method == "tools/list") {
      Json result = request.revision().is_null() ? Json::object() : cacheable;
      for (const auto& tool : session_.tools()) {
        result["tools"].push_back({{"name", tool.name},
                                   {"description", tool.description},
                                   {"inputSchema", tool.parameters}});
      }
      respond(request, result);
    } else if (method == "tools/call") {
      enqueue(request);
    } else {
      refuse(request.id, kMethodNotFound, "Unknown method: " + method);
    }
  }

  void enqueue(const Request& request) {
    const Json name = member(request.params, "name");
    if (std::ranges::none_of(session_.tools(),
                             [&](const auto& tool) { return name == tool.name; })) {
      refuse(request.id, kInvalidParams, "Unknown tool: " + to_text(name));
      return;
    }
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(request);
    changed_.notify_all();
  }

  void cancel(const Json& id) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(waiting_, [&](const Request& request) { return request.id == id; });
    if (running_ && running_->id == id) cancelled_ = true;
  }

  /// Calls that came before the end of input are still answered. A client that gave up on a call
  /// gets its result by repeating it: done again, the call would time out again.
  void run_calls() {
    Json unclaimed_call;
    ToolResult result;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      const Request request = running_.emplace(std::move(waiting_.front()));
      waiting_.pop_front();
      cancelled_ = false;
      const Json client = member(
          client_.is_null() ? request.meta("io.modelcontextprotocol/clientInfo") : client_, "name");
      lock.unlock();
      const Json call = Json::array({request.params["name"], member(request.params, "arguments")});
      if (std::exchange(unclaimed_call, nullptr) != call) {
        result = session_.call(call[0], call[1],
                               client.is_string() ? client.get<std::string>() : "client");
      }
      lock.lock();
      running_.reset();
      if (cancelled_) {
        if (!result.error) unclaimed_call = call;
        continue;
      }
      respond(request, {{"content", Json::array({{{"type", "text"}, {"text", result.text}}})},
                        {"isError", result.error}});
    }
  }

  /// Clients give up on a long call unless they hear of its progress.
  void report_progress() {
    std::unique_lock lock(mutex_);
    for (int beats = 1;
         !changed_.wait_for(lock, std::chrono::seconds(5), [&] { return closing_.load(); });
         ++beats) {
      const Json token = running_ && !cancelled_ ? running_->meta("progressToken") : Json();
      if (token.is_null()) continue;
      send({{"method", "notifications/progress"},
            {"params", {{"progressToken", token}, {"progress", beats}}}});
    }
  }

  std::atomic<bool> cancelled_ = false, closing_ = false;
  McpSession session_;
  std::mutex output_mutex_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> waiting_;
  std::optional<Request> running_;
  Json client_;
};

}  // namespace

void serve_mcp(const RunSettings& defaults, const WorkerSource& workers) {
  McpServer(defaults, workers).serve();
}

}  // namespace hawkeye
