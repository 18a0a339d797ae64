#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "model/conversation.hpp"
#include "model/protocol.hpp"

namespace hawkeye {

/// The secrets that go with a request: a key or a token, and the user's extra headers. Safe from
/// several threads.
class Credentials {
 public:
  explicit Credentials(const Protocol& protocol);

  /// Runs the token command on first use. Throws machine_lacks if that fails.
  std::vector<std::string> headers();

  /// For a server that turned down the headers `sent`. False if there is no other token to try.
  bool renew(const std::vector<std::string>& sent);

  /// Servers quote secrets in their errors, and a broken one could put them in a reply.
  void hide(std::string& error) const;
  void hide(Reply& reply) const;

 private:
  void fetch_token();
  std::vector<std::string> current_headers() const;
  void hide(std::string& text, size_t shortest_header_value) const;

  const Protocol& protocol_;
  mutable std::mutex mutex_;
  std::vector<std::string> tokens_;  ///< The last is in use.
};

}  // namespace hawkeye
