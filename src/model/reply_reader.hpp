#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "model/event_stream.hpp"
#include "model/protocol.hpp"

namespace hawkeye {

/// Turns the bytes of one response into a reply, within the limits on its size.
class ReplyReader {
 public:
  explicit ReplyReader(std::unique_ptr<Decoder> decoder);
  ReplyReader(const ReplyReader&) = delete;
  ReplyReader& operator=(const ReplyReader&) = delete;

  void feed(std::string_view bytes);

  /// Further bytes would be ignored.
  bool done() const { return oversized_ || saw_end_ || decoder_->closed(); }
  bool oversized() const { return oversized_; }
  const Decoder& decoder() const { return *decoder_; }

  /// Ends the input. A failure means that the reply is not whole, though its usage still counts.
  std::optional<RequestFailure> finish();

  /// Once, after finish().
  Reply take(size_t turn);

 private:
  void read(std::string_view data);

  std::unique_ptr<Decoder> decoder_;
  EventStream events_;
  std::string unreadable_;
  size_t received_bytes_ = 0;
  bool finishing_ = false;
  bool lost_event_ = false;
  bool saw_end_ = false;
  bool oversized_ = false;
};

}  // namespace hawkeye
