#pragma once

#include <string_view>

/// Messages for the person at the terminal, on stderr. Safe from any thread.
namespace hawkeye::log {

/// Shown only with HAWKEYE_LOG=debug.
void debug(std::string_view message);
void info(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);

/// A line that the next one replaces. Shown only on a terminal; an empty text removes it.
void status(std::string_view text);

/// Whether to use colour on this file descriptor: a terminal, and NO_COLOR is not set.
bool wants_colour(int fd);

}  // namespace hawkeye::log
