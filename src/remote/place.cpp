#include "remote/place.hpp"

#include <set>

#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr std::string_view kSshScheme = "ssh://";

void read_ssh_address(Place& place) {
  std::string address = place.name.substr(kSshScheme.size());
  if (const size_t slash = address.find('/'); slash != std::string::npos) {
    if (slash + 1 < address.size()) place.program = address.substr(slash);
    address.resize(slash);
  }
  // An IPv6 address has colons of its own, between brackets.
  if (const size_t colon = address.find_last_of(":]");
      colon != std::string::npos && address[colon] == ':') {
    const std::string port = address.substr(colon + 1);
    if (port.empty() || port.find_first_not_of("0123456789") != std::string::npos) {
      throw bad_input("--on {}: the port is not a number. Write ssh://[USER@]HOST[:PORT][/PATH].",
                      place.name);
    }
    place.options.insert(place.options.end(), {"-p", port});
    address.resize(colon);
  }
  place.host = replace_all(replace_all(address, "[", ""), "]", "");
  if (place.host.empty() || place.host.ends_with('@') || place.host.starts_with('-')) {
    throw bad_input("--on {} names no host. Write ssh://[USER@]HOST[:PORT][/PATH].", place.name);
  }
}

Place parse_place(const std::string& text) {
  const auto words = split_words(text);
  if (words == std::vector<std::string>{"local"}) return {};
  if (words.empty() || (words[0] != "slurm" && !words[0].starts_with(kSshScheme))) {
    throw bad_input(
        "--on {} is not a place. Write local, 'ssh://HOST [SSH OPTIONS]' or 'slurm [SRUN "
        "OPTIONS]'.",
        text);
  }
  Place place{.kind = words[0] == "slurm" ? Place::Kind::kSlurm : Place::Kind::kSsh,
              .name = words[0],
              .options = {words.begin() + 1, words.end()}};
  if (place.kind == Place::Kind::kSsh) read_ssh_address(place);
  return place;
}

}  // namespace

std::vector<Place> parse_places(const std::vector<std::string>& on,
                                const std::vector<int>& devices) {
  if (std::set(devices.begin(), devices.end()).size() != devices.size()) {
    throw bad_input("--devices names a device twice. A device has one worker.");
  }
  std::vector<Place> places;
  for (const auto& text : on.empty() ? std::vector<std::string>{"local"} : on) {
    Place place = parse_place(text);
    if (place.kind == Place::Kind::kSlurm && devices.size() > 1) {
      throw bad_input(
          "Slurm chooses the devices. Leave out --devices, and repeat --on slurm for each GPU.");
    }
    for (const int device : devices) {
      place.device = device;
      places.push_back(place);
    }
  }
  return places;
}

std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && contains(" \t\n", {&c, 1})) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes = c == '\\' && i + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && contains("\"\\", {&text[i + 1], 1})));
    if (escapes) {
      words.back() += text[++i];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) throw bad_input("--on {}: a quote is not closed.", text);
  return words;
}

std::string quote_word(const std::string& word) {
  return '\'' + replace_all(word, "'", R"('\'')") + '\'';
}

}  // namespace hawkeye
