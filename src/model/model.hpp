#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "model/conversation.hpp"

namespace hawkeye {

/// A reply with more content than this is cut off, as kTruncated. It is room for the largest
/// kernel.
constexpr size_t kReplyLimit = size_t{4} << 20;

/// All that a run stores to reach its model again. Keys are read from the environment when a Model
/// is made, and are in no struct.
struct ModelSettings {
  std::string model;     ///< PROVIDER/NAME. Empty: none is configured.
  std::string base_url;  ///< Empty: the provider's own.
  std::string effort;    ///< Empty: the provider's default.
  std::optional<int64_t> max_output_tokens;
  std::optional<int64_t> context_tokens;  ///< The window, where the user knows it better.
  std::optional<Prices> prices;
  double idle_timeout_seconds = 600;  ///< Of silence, before a request is repeated.
  double retry_seconds = 900;         ///< How long one reply's failures are put up with.
};
HAWKEYE_DECLARE_JSON(ModelSettings);

/// How a caller follows a request. Both are called on the caller's thread, and may be empty.
struct Watch {
  /// Asked at least five times a second, also while waiting to retry.
  std::function<bool()> cancelled;
  /// For a status line: "thinking, 2.1 KiB", "HTTP 529, retrying in 8 s".
  std::function<void(const std::string& state)> progress;
};

/// A client of one model. Safe from several threads, each with its own Conversation.
class Model {
 public:
  /// Touches no network. Throws bad_input for bad settings, and machine_lacks for an absent key.
  explicit Model(ModelSettings settings);
  ~Model();

  const ModelSettings& settings() const;

  /// Spends no token. Throws machine_lacks if the server cannot be reached or refuses the key, and
  /// bad_input if it does not know the model. Call it once, before threads share the model.
  void check(const Watch& watch = {});

  /// The context window in tokens: from the settings, or from check() if the server tells.
  std::optional<int64_t> context_tokens() const;

  /// The next assistant message, which the caller adds to the conversation. Passing faults are
  /// retried. Throws Error, in the provider's words, for one that will not pass: a refused key, an
  /// exhausted quota, a rejected opening, a server that stays away.
  Reply reply(Conversation& conversation, const Watch& watch = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hawkeye
