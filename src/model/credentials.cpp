#include "model/credentials.hpp"

#include <unistd.h>

#include <algorithm>

#include "support/error.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr double kTokenCommandSeconds = 60;
/// Shorter keys are placeholders such as "none", and hiding those would garble messages.
constexpr size_t kShortestSecret = 8;
/// A header may hold a plain word, such as a team's name, which must survive in a kernel.
constexpr size_t kShortestHeaderSecret = 16;

std::string run_token_command(const std::string& variable) {
  // The shell reads the command from the variable, so no log or process list shows it.
  Command command{.arguments = {"/bin/sh", "-c", fmt::format("eval \"${}\"", variable)},
                  .environment = {},
                  .descriptors = {{STDERR_FILENO, STDERR_FILENO}}};
  // It may need a key to get its token.
  for (char** entry = environ; *entry != nullptr; ++entry) command.environment.emplace_back(*entry);
  const Completed done = run_command(command, kTokenCommandSeconds);
  if (!done.ok()) {
    throw machine_lacks("the command in {} failed ({}). Run it by hand; you may need to log in.",
                        variable, done.timed_out ? "it did not end" : done.exit.describe());
  }
  std::string token = trim(done.output);
  if (token.empty() || !is_one_word(token)) {
    throw machine_lacks("the command in {} printed no token, or more. Make it print that alone.",
                        variable);
  }
  return token;
}

}  // namespace

Credentials::Credentials(const Protocol& protocol) : protocol_(protocol) {}

void Credentials::fetch_token() {
  tokens_.push_back(run_token_command(protocol_.endpoint().token_command_variable));
}

std::vector<std::string> Credentials::current_headers() const {
  std::vector<std::string> all = protocol_.headers();
  if (!tokens_.empty()) all.push_back("Authorization: Bearer " + tokens_.back());
  for (const Header& extra : protocol_.endpoint().extra_headers) {
    const std::string start = lower_case(extra.name) + ':';
    std::erase_if(all, [&](const auto& own) { return lower_case(own).starts_with(start); });
    all.push_back(extra.name + ": " + extra.value);
  }
  return all;
}

std::vector<std::string> Credentials::headers() {
  const std::scoped_lock lock(mutex_);
  if (tokens_.empty() && !protocol_.endpoint().token_command_variable.empty()) fetch_token();
  return current_headers();
}

bool Credentials::renew(const std::vector<std::string>& sent) {
  const std::scoped_lock lock(mutex_);
  // Another conversation may have renewed it already.
  if (!tokens_.empty() && current_headers() == sent) fetch_token();
  return current_headers() != sent;
}

void Credentials::hide(std::string& text, size_t shortest_header_value) const {
  const auto hide_secret = [&](const std::string& secret, size_t shortest) {
    if (secret.size() >= shortest && contains(text, secret))
      text = replace_all(text, secret, "[key]");
  };
  const std::scoped_lock lock(mutex_);
  hide_secret(protocol_.endpoint().key, kShortestSecret);
  for (const auto& token : tokens_) hide_secret(token, kShortestSecret);
  for (const Header& header : protocol_.endpoint().extra_headers) {
    hide_secret(header.value, shortest_header_value);
    // What follows a scheme, such as Bearer.
    hide_secret(header.value.substr(header.value.rfind(' ') + 1), shortest_header_value);
  }
}

void Credentials::hide(std::string& error) const { hide(error, kShortestSecret); }

void Credentials::hide(Reply& reply) const {
  hide(reply.detail);
  Message& message = reply.message;
  for (auto* text : {&message.text, &message.reasoning, &message.native}) {
    hide(*text, kShortestHeaderSecret);
  }
  for (auto& call : message.calls) hide(call.arguments, kShortestHeaderSecret);
}

}  // namespace hawkeye
