#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/json.hpp"

// A conversation with a model, in terms that belong to no provider. Its JSON is what a run stores.

namespace hawkeye {

struct ToolSpec {
  std::string name;
  std::string description;
  Json parameters;  ///< A JSON Schema of type object.
};
HAWKEYE_DECLARE_JSON(ToolSpec);

struct ToolCall {
  std::string id;  ///< Never empty: one is made up where the provider gives none.
  std::string name;
  std::string arguments;  ///< As the model wrote them: they may be cut off, or not JSON at all.
};
HAWKEYE_DECLARE_JSON(ToolCall);

struct ToolResult {
  std::string call_id;
  std::string name;
  std::string text;
  bool error = false;
};
HAWKEYE_DECLARE_JSON(ToolResult);

enum class Role { kUser, kAssistant };
HAWKEYE_DECLARE_JSON(Role);

/// An assistant message with tool calls must be followed by one user message that holds a result
/// for each of them. That message may have a text too.
struct Message {
  Role role = Role::kUser;
  std::string text;
  std::vector<ToolResult> results;  ///< User only.

  // Assistant only.
  std::vector<ToolCall> calls;
  std::string reasoning;  ///< The readable part, for people and datasets.
  std::string author;     ///< PROVIDER/NAME
  /// The message as the provider sent it, with its signatures and encrypted reasoning. It goes back
  /// unchanged to its author; any other model gets the text and the calls.
  std::string native;
};
HAWKEYE_DECLARE_JSON(Message);

/// Append-only, because providers refuse an edited history: to shorten it, start another.
class Conversation {
 public:
  Conversation(std::string system, std::vector<ToolSpec> tools);

  void add(Message message);

  const std::string& system() const { return system_; }
  const std::vector<ToolSpec>& tools() const { return tools_; }
  const std::vector<Message>& messages() const { return messages_; }

 private:
  friend class Model;

  std::string system_;
  std::vector<ToolSpec> tools_;
  std::vector<Message> messages_;
  // Each message is put in its wire form once, so a turn costs the same however long the history.
  std::string encoded_for_;
  std::vector<std::string> encoded_;
};

/// Dollars per million tokens.
struct Prices {
  double input = 0;
  double output = 0;
  std::optional<double> cache_read;   ///< Default: the input price.
  std::optional<double> cache_write;  ///< Default: twice that, the most that a provider asks.
};
HAWKEYE_DECLARE_JSON(Prices);

struct Usage {
  int64_t input = 0;  ///< The whole prompt, with the two cached parts below.
  int64_t cache_read = 0;
  int64_t cache_write = 0;
  int64_t output = 0;  ///< With the reasoning.
  int64_t reasoning = 0;
  bool estimated = false;  ///< The server gave no count, so bytes were counted.

  int64_t total() const { return input + output; }
  double cost(const Prices& prices) const;
  Usage& operator+=(const Usage& other);
};
HAWKEYE_DECLARE_JSON(Usage);

enum class Outcome {
  // These three come with a message, which may be empty. Add it to the conversation, and answer
  // its calls if it has any, whatever the outcome.
  kComplete,
  kTruncated,  ///< At the limit on output. The last call's arguments may be cut off.
  kRefused,

  // These have no message.
  kMalformed,        ///< The provider dropped a tool call that it could not parse.
  kContextOverflow,  ///< This conversation is too long: start a new one.
  kCancelled,
  kRejected,  ///< The server will not take this history back: start a new conversation.
};
HAWKEYE_DECLARE_JSON(Outcome);

struct Reply {
  Outcome outcome = Outcome::kComplete;
  std::string detail;  ///< The provider's words on any outcome but kComplete.
  Message message;
  Usage usage;
  /// Of attempts that broke off and were repeated. It counts toward the spend, not the context.
  Usage wasted;
  double seconds = 0;

  bool has_message() const;
};
HAWKEYE_DECLARE_JSON(Reply);

}  // namespace hawkeye
