#include "support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <mutex>

#include "support/environment.hpp"
#include "support/files.hpp"

namespace hawkeye::log {
namespace {

bool is_terminal(int fd) { return ::isatty(fd) != 0 && environment_variable("TERM") != "dumb"; }

class Console {
 public:
  Console()
      : logger_("hawkeye", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_st>(
                               wants_colour(STDERR_FILENO) ? spdlog::color_mode::always
                                                           : spdlog::color_mode::never)) {
    if (environment_variable("HAWKEYE_LOG") == "debug") logger_.set_level(spdlog::level::debug);
  }

  void write(spdlog::level::level_enum level, const char* pattern, std::string_view message) {
    if (!logger_.should_log(level)) return;
    const std::scoped_lock lock(mutex_);
    if (!status_.empty()) draw("");
    logger_.set_pattern(pattern);
    logger_.log(level, spdlog::string_view_t(message.data(), message.size()));
    if (!status_.empty()) draw(status_);
  }

  void set_status(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    if (!is_terminal(STDERR_FILENO) || text == status_) return;
    status_ = text;
    draw(status_);
  }

 private:
  static void draw(std::string_view text) {
    winsize size{};
    const bool sized = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1;
    write_all(STDERR_FILENO,
              "\r\033[K" + std::string(text.substr(0, sized ? size.ws_col - 1 : 79)));
  }

  std::mutex mutex_;
  spdlog::logger logger_;
  std::string status_;
};

Console& console() {
  static Console instance;
  return instance;
}

}  // namespace

void debug(std::string_view message) {
  console().write(spdlog::level::debug, "%T.%e %P %v", message);
}
void info(std::string_view message) { console().write(spdlog::level::info, "%v", message); }
void warning(std::string_view message) {
  console().write(spdlog::level::warn, "%^warning:%$ %v", message);
}
void error(std::string_view message) {
  console().write(spdlog::level::err, "%^error:%$ %v", message);
}
void status(std::string_view text) { console().set_status(text); }

bool wants_colour(int fd) { return is_terminal(fd) && !environment_variable("NO_COLOR"); }

}  // namespace hawkeye::log
