#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "support/files.hpp"
#include "support/json.hpp"

namespace hawkeye {

/// JSON objects, one a line, to and from another process. Any thread may send; one may receive.
class Channel {
 public:
  Channel(Descriptor input, Descriptor output)
      : input_(std::move(input)), output_(std::move(output)) {}
  explicit Channel(Descriptor socket);

  /// False if the other side has gone.
  bool send(const Json& message);

  /// Nothing after `seconds` (negative: no limit), or once closed(). Lines that are not JSON
  /// objects, such as a login banner, are passed over.
  std::optional<Json> receive(double seconds = -1);

  bool closed() const { return closed_; }

  /// Lets the other side read the end of input.
  void finish_sending();

 private:
  Descriptor input_, output_;
  std::mutex send_mutex_;
  std::string buffer_;
  bool closed_ = false;
};

/// Two connected sockets: one for a Channel, one for a child's descriptors.
std::pair<Descriptor, Descriptor> socket_pair();

}  // namespace hawkeye
