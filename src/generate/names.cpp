#include "generate/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <sstream>
#include <vector>

#include "support/assets.hpp"
#include "support/text.hpp"

namespace hawkeye::generate {
namespace {

constexpr size_t kMostWords = 4, kLongestWord = 16;

/// The last few runs of ASCII letters and digits. The first of them starts with a letter.
std::vector<std::string> words_of(std::string_view wish) {
  std::string plain = lower_case(wish);
  std::ranges::replace_if(plain, [](unsigned char c) { return c > 127 || !std::isalnum(c); }, ' ');
  std::vector<std::string> words = split(plain, ' ');
  std::erase(words, "");
  if (words.size() > kMostWords) words.erase(words.begin(), words.end() - kMostWords);
  for (auto& word : words) word = word.substr(0, kLongestWord);
  if (words.empty() || std::isdigit(words[0][0])) words.insert(words.begin(), "item");
  return words;
}

}  // namespace

Names::Names() {
  std::istringstream reserved{std::string(asset_text("src/generate/templates/reserved_words.txt"))};
  for (std::string word; reserved >> word;) taken_.insert(word);
}

std::string Names::variable(std::string_view wish) { return claim(join(words_of(wish), "_"), "_"); }

std::string Names::type(std::string_view wish, std::string_view suffix) {
  std::string name;
  for (auto& word : words_of(wish)) {
    word[0] = static_cast<char>(std::toupper(word[0]));
    name += word;
  }
  return claim(name.append(suffix), "");
}

std::string Names::claim(const std::string& name, std::string_view separator) {
  std::string unique = name;
  for (int number = 2; !taken_.insert(unique).second; ++number) {
    unique = fmt::format("{}{}{}", name, separator, number);
  }
  return unique;
}

}  // namespace hawkeye::generate
