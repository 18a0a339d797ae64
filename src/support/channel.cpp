#include "support/channel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "support/error.hpp"
#include "support/stopwatch.hpp"

namespace hawkeye {

Channel::Channel(Descriptor socket)
    : input_(std::move(socket)), output_(::fcntl(input_.get(), F_DUPFD_CLOEXEC, 0)) {}

bool Channel::send(const Json& message) {
  const std::string line = to_text(message) + '\n';
  const std::scoped_lock lock(send_mutex_);
  return write_all(output_.get(), line);
}

std::optional<Json> Channel::receive(double seconds) {
  constexpr size_t kLongestLine = size_t{256} << 20;
  const Stopwatch waited;
  size_t searched = 0;
  while (true) {
    if (const size_t end = buffer_.find('\n', searched); end != std::string::npos) {
      Json message = Json::parse(buffer_.data(), buffer_.data() + end, nullptr, false);
      buffer_.erase(0, end + 1);
      searched = 0;
      if (message.is_object()) return message;
      continue;
    }
    searched = buffer_.size();
    const double left = seconds - waited.seconds();
    if (closed_ || (seconds >= 0 && left <= 0)) return std::nullopt;

    pollfd readable{input_.get(), POLLIN, 0};
    const int wait_ms = seconds < 0 ? -1 : static_cast<int>(std::ceil(std::min(left, 60.0) * 1e3));
    if (::poll(&readable, 1, wait_ms) <= 0) continue;
    std::array<char, 65536> block;
    const ssize_t count = ::read(input_.get(), block.data(), block.size());
    if (count > 0) buffer_.append(block.data(), count);
    closed_ = count == 0 || (count < 0 && errno != EINTR) || buffer_.size() > kLongestLine;
  }
}

void Channel::finish_sending() {
  const std::scoped_lock lock(send_mutex_);
  ::shutdown(output_.get(), SHUT_WR);
  output_.close();
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw machine_lacks("cannot open a socket pair: {}", std::strerror(errno));
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace hawkeye
