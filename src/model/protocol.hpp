#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/conversation.hpp"
#include "model/failure.hpp"
#include "model/settings.hpp"
#include "model/wire.hpp"

namespace hawkeye {

/// Stands for an assistant message with nothing in it, which providers refuse in the history.
constexpr const char* kEmptyReplyText = "(no reply)";

/// What each call or block counts toward the limit on a reply, so that their number is bounded too.
constexpr size_t kCallBytes = 64;

class Decoder;

/// How to get the rest of a reply that the server has paused.
struct Continuation {
  wire::Value fields;                                 ///< To add to the same request.
  std::function<std::unique_ptr<Decoder>()> decoder;  ///< Holds the reply so far.
};

/// Builds one reply from the events of its stream.
class Decoder {
 public:
  virtual ~Decoder() = default;

  virtual void read(const wire::Value& event) = 0;

  /// The reply so far. `turn` makes its invented call ids unique in the conversation.
  Reply take(size_t turn);

  /// Before take().
  virtual std::optional<Continuation> continuation() const { return std::nullopt; }

  bool refused() const { return reply_.outcome == Outcome::kRefused; }
  /// The provider has said why the reply ends.
  bool stopped() const { return stopped_; }
  /// No further event is due.
  bool closed() const { return closed_; }
  size_t content_bytes() const { return content_bytes_; }
  const char* activity() const { return activity_; }
  const std::optional<RequestFailure>& failure() const { return failure_; }

 protected:
  /// Fills in `message()` from what was read.
  virtual void assemble() = 0;

  Message& message() { return reply_.message; }
  Usage& usage() { return reply_.usage; }
  Outcome outcome() const { return reply_.outcome; }

  /// Counts content toward the limit on a reply.
  void grow(size_t bytes, const char* activity);
  /// A refusal stands, whatever follows it.
  void stop(Outcome outcome, std::string detail = {});
  /// Readies a paused reply for the next response, which has a usage of its own.
  void reopen();
  void close() { closed_ = true; }
  void fail(const wire::Value& error);

  /// Adds a call to the message, with an id of its own if `id` is empty or taken.
  const ToolCall& add_call(std::string id, std::string name, std::string arguments);

 private:
  Reply reply_;
  std::optional<RequestFailure> failure_;
  const char* activity_ = "waiting";
  size_t content_bytes_ = 0;
  size_t turn_ = 0;
  bool stopped_ = false;
  bool closed_ = false;
};

/// Whether Decoder::add_call made this id up.
bool is_invented_id(const std::string& id);

/// One provider's wire format. Only learn() and adapt() change it, and adapt() is thread-safe.
class Protocol {
 public:
  explicit Protocol(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}
  virtual ~Protocol() = default;

  const Endpoint& endpoint() const { return endpoint_; }
  virtual std::vector<std::string> headers() const;

  /// Where a GET describes the model.
  virtual std::string model_url() const;
  /// Takes note of that description, and returns the context window; 0 if it does not say.
  /// Throws bad_input if it rules out the endpoint's effort.
  virtual int64_t learn(const wire::Value& description);

  virtual std::string reply_url() const = 0;

  /// A request whose last field is the array that the encoded messages go into.
  virtual wire::Value request(const Conversation& conversation) const = 0;

  /// Elements of that array, for a user's message or another model's.
  virtual wire::Value encode(const Message& message) const = 0;

  /// The same, for a message of this model's, from Message::native.
  virtual std::string echo(const std::string& native) const { return native; }

  virtual std::unique_ptr<Decoder> decoder() const = 0;

  /// Changes later requests, where the server has just rejected a field or the lack of one.
  virtual void adapt(const RequestFailure& /*rejection*/) {}

 private:
  Endpoint endpoint_;
};

/// The text of a message that has neither results nor calls to carry it.
std::string text_or_filler(const Message& message);

/// The `cache_control` without which Claude caches nothing.
wire::Value claude_cache_control();

std::unique_ptr<Protocol> chat_completions(Endpoint endpoint);
std::unique_ptr<Protocol> openai_responses(Endpoint endpoint);
std::unique_ptr<Protocol> anthropic_messages(Endpoint endpoint);
std::unique_ptr<Protocol> gemini_content(Endpoint endpoint);

std::unique_ptr<Protocol> make_protocol(Endpoint endpoint);

}  // namespace hawkeye
