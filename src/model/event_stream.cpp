#include "model/event_stream.hpp"

#include <utility>

namespace hawkeye {

EventStream::EventStream(std::function<void(std::string_view)> on_data)
    : on_data_(std::move(on_data)) {}

void EventStream::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    // A line ends in LF, CR or CRLF, and the two bytes of a CRLF can arrive apart.
    if (std::exchange(after_return_, false) && bytes.front() == '\n') bytes.remove_prefix(1);
    const size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, end);
    if (end == std::string_view::npos) return;
    after_return_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    end_line();
  }
}

void EventStream::finish() {
  end_line();
  dispatch(data_);
  dispatch(stray_);
}

void EventStream::end_line() {
  std::string_view line = line_;
  if (std::exchange(first_line_, false) && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  const std::string_view field = line.substr(0, line.find(':'));
  if (line.empty()) {
    dispatch(data_);
  } else if (field == "data") {
    line.remove_prefix(std::min(line.size(), field.size() + 1));
    if (line.starts_with(' ')) line.remove_prefix(1);
    data_.append(line).push_back('\n');
  } else if (!field.empty() && field != "event" && field != "id" && field != "retry") {
    stray_.append(line).push_back('\n');
  }
  line_.clear();
}

void EventStream::dispatch(std::string& data) {
  if (data.size() > 1) on_data_(std::string_view(data).substr(0, data.size() - 1));
  data.clear();
}

}  // namespace hawkeye
