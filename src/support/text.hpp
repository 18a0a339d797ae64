#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hawkeye {

bool contains(std::string_view text, std::string_view part);
std::string trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Keeps empty pieces. An empty text has none.
std::vector<std::string> split(std::string_view text, char separator);
/// Without their LF or CRLF.
std::vector<std::string> lines_of(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// Keeps the start and the end of a text that is over `limit` bytes, and says what was left out.
std::string clip(std::string_view text, size_t limit);

/// Three significant digits and a unit: "184 us", "6.15 ms".
std::string format_microseconds(double microseconds);
/// "512 B", "6.0 GiB".
std::string format_bytes(double bytes);

/// Rows as left-aligned columns, two spaces apart.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// SHA-256 in hexadecimal.
std::string sha256(std::string_view bytes);

}  // namespace hawkeye
