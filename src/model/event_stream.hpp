#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace hawkeye {

/// Splits server-sent events, from bytes that arrive in any pieces, and hands on each one's data.
/// Lines that belong to no event are handed on together at the end: some servers answer a streaming
/// request, or end a stream, with plain JSON.
class EventStream {
 public:
  explicit EventStream(std::function<void(std::string_view data)> on_data);

  void feed(std::string_view bytes);
  void finish();

  /// Bytes held for an event that has not ended.
  size_t pending() const { return line_.size() + data_.size() + stray_.size(); }

 private:
  void end_line();
  void dispatch(std::string& data);

  std::function<void(std::string_view)> on_data_;
  std::string line_, data_, stray_;
  bool after_return_ = false;
  bool first_line_ = true;
};

}  // namespace hawkeye
