#include "model/reply_reader.hpp"

#include "model/model.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

// A closing event repeats the whole reply, escaped twice; a token's event is mostly framing.
constexpr size_t kEventLimit = 4 * kReplyLimit;
constexpr size_t kStreamLimit = 64 * kReplyLimit;

}  // namespace

ReplyReader::ReplyReader(std::unique_ptr<Decoder> decoder)
    : decoder_(std::move(decoder)), events_([this](std::string_view data) { read(data); }) {}

void ReplyReader::feed(std::string_view bytes) {
  if (done()) return;
  received_bytes_ += bytes.size();
  events_.feed(bytes);
  if (events_.pending() > kEventLimit || received_bytes_ > kStreamLimit) oversized_ = true;
}

void ReplyReader::read(std::string_view data) {
  if (done()) return;
  if (data.starts_with("[DONE]")) {
    saw_end_ = true;
    return;
  }
  const auto event = wire::parse(data);
  if (!event) {
    if (unreadable_.empty()) unreadable_ = clip(trim(data), 200);
    // Going on without a lost piece would pass a damaged kernel as the model's.
    lost_event_ = lost_event_ || (!finishing_ && data.starts_with('{'));
  } else if (event->is_array()) {
    for (const auto& element : *event) decoder_->read(element);
  } else {
    decoder_->read(*event);
  }
  if (decoder_->content_bytes() > kReplyLimit) oversized_ = true;
}

std::optional<RequestFailure> ReplyReader::finish() {
  finishing_ = true;
  if (!done()) events_.finish();
  // However the stream ended after a refusal, the request must not be repeated.
  if (decoder_->refused()) return std::nullopt;
  if (decoder_->failure()) return decoder_->failure();
  const bool ended = decoder_->stopped() || (saw_end_ && decoder_->content_bytes() > 0);
  if (oversized_ || (ended && !lost_event_)) return std::nullopt;
  if (unreadable_.empty())
    return RequestFailure{.message = "the stream ended before the reply did"};
  return RequestFailure{.message = "the stream could not be read at: " + unreadable_};
}

Reply ReplyReader::take(size_t turn) {
  Reply reply = decoder_->take(turn);
  if (oversized_ && reply.has_message() && reply.outcome != Outcome::kRefused) {
    reply.outcome = Outcome::kTruncated;
    reply.detail = "the reply is over the limit of " + format_bytes(kReplyLimit);
  }
  return reply;
}

}  // namespace hawkeye
