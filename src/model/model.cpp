#include "model/model.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "model/backoff.hpp"
#include "model/http.hpp"
#include "model/protocol.hpp"
#include "model/reply_reader.hpp"
#include "model/settings.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr double kCheckSeconds = 20;
constexpr double kProgressSeconds = 0.1;
/// How long a stream may stay open after its last event. A clean end keeps the connection.
constexpr double kLingerSeconds = 1;
/// A server that has never answered is more likely misconfigured than busy.
constexpr int kFirstReplyAttempts = 6;
/// Source code has few bytes to a token.
constexpr int64_t kBytesPerToken = 3;
/// Shorter keys are placeholders such as "none", and hiding those would garble messages.
constexpr size_t kShortestSecret = 8;

bool is_cancelled(const Watch& watch) { return watch.cancelled && watch.cancelled(); }

/// False if it was cancelled.
bool sleep_watching(double seconds, const Watch& watch) {
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    if (is_cancelled(watch)) return false;
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(0.05, seconds - clock.seconds())));
  }
  return true;
}

std::optional<Outcome> outcome_of(RequestFailure::Kind kind) {
  if (kind == RequestFailure::Kind::kOverflow) return Outcome::kContextOverflow;
  if (kind == RequestFailure::Kind::kMalformedCall) return Outcome::kMalformed;
  if (kind == RequestFailure::Kind::kPolicy) return Outcome::kRefused;
  return std::nullopt;
}

/// Fills in what the server did not count.
void estimate_usage(Usage& usage, size_t request_bytes, size_t reply_bytes, bool whole) {
  const auto tokens = [&](size_t bytes) {
    usage.estimated = true;
    return static_cast<int64_t>(bytes + kBytesPerToken - 1) / kBytesPerToken;
  };
  if (usage.input == 0) usage.input = tokens(request_bytes);
  if (reply_bytes > 0 && (usage.output == 0 || !whole)) {
    usage.output = std::max(usage.output, tokens(reply_bytes));
  }
}

/// One request and what came of it.
struct Attempt {
  Reply reply;
  std::optional<RequestFailure> failure;
  Transfer transfer = Transfer::kDone;
};

}  // namespace

struct Model::State {
  explicit State(ModelSettings given)
      : settings(std::move(given)),
        protocol(make_protocol(find_endpoint(settings))),
        context_tokens(settings.context_tokens) {}

  /// Servers quote the key in their errors, and a broken one could put it in a reply.
  void hide_key(std::string& text) const {
    const std::string& key = protocol->endpoint().key;
    if (key.size() >= kShortestSecret && contains(text, key))
      text = replace_all(text, key, "[key]");
  }

  void hide_key(Reply& reply) const {
    Message& message = reply.message;
    for (auto* text : {&reply.detail, &message.text, &message.reasoning, &message.native}) {
      hide_key(*text);
    }
    for (auto& call : message.calls) hide_key(call.arguments);
  }

  Error error_for(RequestFailure failure) const {
    const Endpoint& endpoint = protocol->endpoint();
    hide_key(failure.message);
    while (failure.message.ends_with('.')) failure.message.pop_back();
    const std::string& said = failure.message;
    switch (failure.kind) {
      case RequestFailure::Kind::kKey:
        return machine_lacks("{} refused access ({}). {} {}.", endpoint.url, said,
                             endpoint.key.empty() ? "Put its key in" : "Check the key in",
                             endpoint.key_variable);
      case RequestFailure::Kind::kQuota:
        return machine_lacks("the quota for {} is used up ({}). Raise it or wait, then go on.",
                             settings.model, said);
      case RequestFailure::Kind::kUnknownModel:
        return bad_input("{} does not know the model '{}' ({}). Check --model.", endpoint.url,
                         endpoint.name, said);
      case RequestFailure::Kind::kRejected:
        return bad_input("{} rejected the request ({}). Check --model, --base-url and --effort.",
                         protocol->reply_url(), said);
      case RequestFailure::Kind::kConnection:
        return machine_lacks("cannot connect to {} ({}). Check https_proxy and SSL_CERT_FILE.",
                             endpoint.url, said);
      default:
        return machine_lacks("no reply from {} ({}). Check the server and --base-url.",
                             endpoint.url, said);
    }
  }

  std::string body_for(Conversation& conversation) const {
    if (conversation.encoded_for_ != settings.model) conversation.encoded_.clear();
    conversation.encoded_for_ = settings.model;
    auto& encoded = conversation.encoded_;
    for (size_t index = encoded.size(); index < conversation.messages().size(); ++index) {
      const Message& message = conversation.messages()[index];
      const bool own = message.author == settings.model && !message.native.empty();
      encoded.push_back(own ? message.native : wire::elements(protocol->encode(message)));
    }
    constexpr std::string_view kEnd = "]}";
    std::string body = wire::dump(protocol->request(conversation));
    size_t bytes = body.size();
    for (const auto& piece : encoded) bytes += piece.size() + 1;
    body.resize(body.size() - kEnd.size());
    body.reserve(bytes);
    for (const auto& piece : encoded) {
      if (body.back() != '[') body += ',';
      body += piece;
    }
    body += kEnd;
    return body;
  }

  Attempt attempt(HttpRequest& request, size_t turn, const Watch& watch) {
    ReplyReader reader(protocol->decoder());
    Stopwatch since_progress;
    Stopwatch since_done;
    request.receive = [&](std::string_view bytes) {
      if (reader.done()) return;
      reader.feed(bytes);
      since_done = {};
    };
    request.stop = [&] {
      const Decoder& decoder = reader.decoder();
      if (watch.progress && decoder.content_bytes() > 0 &&
          since_progress.seconds() > kProgressSeconds) {
        since_progress = {};
        watch.progress(
            fmt::format("{}, {}", decoder.activity(), format_bytes(decoder.content_bytes())));
      }
      return is_cancelled(watch) || reader.oversized() ||
             ((reader.done() || decoder.stopped()) &&
              since_done.seconds() > kLingerSeconds * (reader.done() ? 1 : 5));
    };
    if (watch.progress) watch.progress("waiting for the model");
    const HttpResponse response = http.send(request);
    request.receive = nullptr;
    request.stop = nullptr;

    Attempt result{.transfer = response.transfer};
    if (!response.successful()) {
      result.failure = classify_response(response);
      return result;
    }
    result.failure = reader.finish();
    if (result.failure && !reader.decoder().failure() && !response.transfer_error.empty()) {
      result.failure->message = response.transfer_error;
    }
    const size_t content_bytes = reader.decoder().content_bytes();
    result.reply = reader.take(turn);
    if (!result.failure || content_bytes > 0) {
      estimate_usage(result.reply.usage, request.body.size(), content_bytes,
                     !result.failure && !reader.oversized());
    }
    return result;
  }

  /// Throws if the failure has gone on too long. False if the wait was cancelled.
  bool wait_to_retry(const Attempt& failed, Backoff& backoff, const Watch& watch) const {
    RequestFailure failure = *failed.failure;
    // A closed port means that the server has ended: there is time to start it again, and no more.
    const double patience =
        settings.retry_seconds / (failed.transfer == Transfer::kNobodyListens ? 10 : 1);
    const auto wait = backoff.next_wait(failure.wait_seconds, patience);
    if (!wait ||
        (!has_answered && failure.wait_seconds == 0 && backoff.failures() >= kFirstReplyAttempts)) {
      failure.message += fmt::format("; attempts: {}", backoff.failures());
      if (failure.wait_seconds > patience) {
        failure.message +=
            fmt::format("; it asks for {:.0f} s, which is over --retry-time", failure.wait_seconds);
      }
      throw error_for(failure);
    }
    hide_key(failure.message);
    log::warning(fmt::format("{}: {}; retrying in {:.1f} s", settings.model,
                             clip(failure.message, 300), *wait));
    if (watch.progress) watch.progress("waiting to retry");
    return sleep_watching(*wait, watch);
  }

  Reply converse(Conversation& conversation, const Watch& watch, Usage& wasted) {
    HttpRequest request{.url = protocol->reply_url(),
                        .headers = protocol->headers(),
                        .body = body_for(conversation),
                        .idle_timeout_seconds = settings.idle_timeout_seconds};
    request.headers.emplace_back("Content-Type: application/json");
    Backoff backoff;
    while (!is_cancelled(watch)) {
      Attempt result = attempt(request, conversation.messages().size(), watch);
      if (!result.failure) return std::move(result.reply);
      wasted += result.reply.usage;
      if (is_cancelled(watch)) break;
      const RequestFailure& failure = *result.failure;
      if (const auto outcome = outcome_of(failure.kind)) {
        return {.outcome = *outcome, .detail = failure.message};
      }
      if (failure.kind == RequestFailure::Kind::kRejected) {
        protocol->adapt(failure);
        std::string adapted = body_for(conversation);
        if (adapted != request.body) {
          request.body = std::move(adapted);
          continue;
        }
        // A stale signature, say. If the fault is elsewhere, the next opening is rejected too.
        if (conversation.messages().size() > 1) {
          return {.outcome = Outcome::kRejected, .detail = error_for(failure).what()};
        }
      }
      if (failure.kind != RequestFailure::Kind::kPassing) throw error_for(failure);
      // A model that thinks in silence for longer than the limit would never get through.
      if (result.transfer == Transfer::kIdle) request.idle_timeout_seconds *= 2;
      if (!wait_to_retry(result, backoff, watch)) break;
    }
    return {.outcome = Outcome::kCancelled};
  }

  ModelSettings settings;
  std::unique_ptr<Protocol> protocol;
  std::optional<int64_t> context_tokens;
  HttpClient http;
  std::atomic<bool> has_answered = false;
};

Model::Model(ModelSettings settings) : state_(std::make_unique<State>(std::move(settings))) {}

Model::~Model() = default;

const ModelSettings& Model::settings() const { return state_->settings; }

std::optional<int64_t> Model::context_tokens() const { return state_->context_tokens; }

void Model::check(const Watch& watch) {
  Protocol& protocol = *state_->protocol;
  const HttpResponse response = state_->http.send(
      {.url = protocol.model_url(),
       .headers = protocol.headers(),
       .idle_timeout_seconds = std::min(kCheckSeconds, settings().idle_timeout_seconds),
       .stop = watch.cancelled});
  if (response.successful()) {
    const int64_t window = protocol.learn(wire::parse(response.body).value_or(wire::Value()));
    if (window > 0 && !state_->context_tokens) state_->context_tokens = window;
    return;
  }
  // Many servers lack this route, and a restricted key may not use it, so only a plain no counts.
  const RequestFailure failure = classify_response(response);
  const bool unreachable =
      response.transfer == Transfer::kNobodyListens || response.transfer == Transfer::kUnreachable;
  const bool bad_key = failure.kind == RequestFailure::Kind::kKey && response.status != 403 &&
                       !contains(failure.message, "scope");
  const bool bad_name = failure.kind == RequestFailure::Kind::kUnknownModel &&
                        protocol.endpoint().provider != "local" &&
                        contains(failure.message, protocol.endpoint().name) &&
                        !contains(failure.message, "/models/");
  if (unreachable || bad_key || bad_name || failure.kind == RequestFailure::Kind::kConnection) {
    throw state_->error_for(failure);
  }
}

Reply Model::reply(Conversation& conversation, const Watch& watch) {
  const Stopwatch clock;
  Usage wasted;
  Reply reply = state_->converse(conversation, watch, wasted);
  if (reply.outcome != Outcome::kCancelled) state_->has_answered = true;
  if (reply.has_message()) {
    reply.message.role = Role::kAssistant;
    reply.message.author = settings().model;
  }
  state_->hide_key(reply);
  reply.wasted = wasted;
  reply.seconds = clock.seconds();
  return reply;
}

}  // namespace hawkeye
