#include "model/model.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "model/backoff.hpp"
#include "model/credentials.hpp"
#include "model/http.hpp"
#include "model/protocol.hpp"
#include "model/refusal.hpp"
#include "model/reply_reader.hpp"
#include "model/settings.hpp"
#include "support/environment.hpp"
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
constexpr size_t kErrorTextLimit = 1200;
/// A server that never finishes a paused reply must not be paid for ever.
constexpr int kMostContinuations = 16;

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
  std::optional<Continuation> continuation;
};

}  // namespace

struct Model::State {
  explicit State(ModelSettings given)
      : settings(std::move(given)),
        protocol(make_protocol(find_endpoint(settings))),
        credentials(*protocol),
        context_tokens(settings.context_tokens) {}

  /// Cut short only once the secrets are out, since half of one would not be found.
  RequestFailure presentable(RequestFailure failure) const {
    credentials.hide(failure.message);
    failure.message = clip(failure.message, kErrorTextLimit);
    return failure;
  }

  Error error_for(RequestFailure failure) const {
    const Endpoint& endpoint = protocol->endpoint();
    const bool has_key = environment_variable(endpoint.key_variable.c_str()).has_value();
    while (failure.message.ends_with('.')) failure.message.pop_back();
    const std::string& said = failure.message;
    switch (failure.kind) {
      case RequestFailure::Kind::kKey:
        return machine_lacks("{} refused access ({}). {} {}.", endpoint.url, said,
                             has_key ? "Check the key in" : "Put its key in",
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

  std::string body_for(Conversation& conversation, const Continuation* continuation) const {
    if (conversation.encoded_for_ != settings.model) conversation.encoded_.clear();
    conversation.encoded_for_ = settings.model;
    auto& encoded = conversation.encoded_;
    for (size_t index = encoded.size(); index < conversation.messages().size(); ++index) {
      const Message& message = conversation.messages()[index];
      const bool own = message.author == settings.model && !message.native.empty();
      encoded.push_back(own ? protocol->echo(message.native)
                            : wire::elements(protocol->encode(message)));
    }
    constexpr std::string_view kEnd = "]}";
    wire::Value fields = continuation != nullptr ? continuation->fields : wire::Value::object();
    fields.update(protocol->request(conversation));
    std::string body = wire::dump(fields);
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

  Attempt attempt(HttpRequest& request, std::unique_ptr<Decoder> fresh, size_t turn,
                  const Watch& watch) {
    const size_t earlier_bytes = fresh->content_bytes();
    ReplyReader reader(std::move(fresh));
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
      result.failure = presentable(classify_response(response));
      return result;
    }
    result.failure = reader.finish();
    if (result.failure && !reader.decoder().failure() && !response.transfer_error.empty()) {
      result.failure->message = response.transfer_error;
    }
    if (result.failure) {
      result.failure = presentable(*result.failure);
    } else if (!reader.oversized()) {
      result.continuation = reader.decoder().continuation();
    }
    const size_t content_bytes = reader.decoder().content_bytes() - earlier_bytes;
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
    log::warning(fmt::format("{}: {}; retrying in {:.1f} s", settings.model,
                             clip(failure.message, 300), *wait));
    if (watch.progress) watch.progress("waiting to retry");
    return sleep_watching(*wait, watch);
  }

  /// False if the protocol has no other way to put the request.
  bool adapt(HttpRequest& request, const RequestFailure& rejection, Conversation& conversation,
             const Continuation* continuation) const {
    protocol->adapt(rejection);
    conversation.encoded_.clear();
    std::string adapted = body_for(conversation, continuation);
    return std::exchange(request.body, adapted) != adapted;
  }

  /// One response, after as many attempts as it takes.
  Attempt ask(Conversation& conversation, const Continuation* continuation, const Watch& watch,
              Usage& wasted) {
    HttpRequest request{.url = protocol->endpoint().with_query(protocol->reply_url()),
                        .body = body_for(conversation, continuation),
                        .idle_timeout_seconds = settings.idle_timeout_seconds};
    Backoff backoff;
    bool just_renewed = false;
    while (!is_cancelled(watch)) {
      require_no_earlier_refusal(settings.model);
      const auto sent = credentials.headers();
      request.headers = sent;
      request.headers.emplace_back("Content-Type: application/json");
      Attempt result =
          attempt(request, continuation != nullptr ? continuation->decoder() : protocol->decoder(),
                  conversation.messages().size(), watch);
      if (!result.failure) return result;
      wasted += result.reply.usage;
      const RequestFailure& failure = *result.failure;
      if (const auto outcome = outcome_of(failure.kind)) {
        return {{.outcome = *outcome, .detail = failure.message}};
      }
      if (is_cancelled(watch)) break;
      just_renewed =
          !just_renewed && failure.kind == RequestFailure::Kind::kKey && credentials.renew(sent);
      if (just_renewed) continue;
      if (failure.kind == RequestFailure::Kind::kRejected) {
        if (adapt(request, failure, conversation, continuation)) continue;
        // A stale signature, say. If the fault is elsewhere, the next opening is rejected too.
        if (conversation.messages().size() > 1) {
          return {{.outcome = Outcome::kRejected, .detail = error_for(failure).what()}};
        }
      }
      if (failure.kind != RequestFailure::Kind::kPassing) throw error_for(failure);
      // A model that thinks in silence for longer than the limit would never get through.
      if (result.transfer == Transfer::kIdle) request.idle_timeout_seconds *= 2;
      if (!wait_to_retry(result, backoff, watch)) break;
    }
    return {{.outcome = Outcome::kCancelled}};
  }

  /// A paused reply whose rest cannot be had is kept, as a truncated one: it is paid for.
  Reply converse(Conversation& conversation, const Watch& watch, Usage& wasted) {
    Attempt so_far = ask(conversation, nullptr, watch, wasted);
    for (int count = 0; so_far.continuation && count < kMostContinuations; ++count) {
      Attempt longer;
      try {
        longer = ask(conversation, &*so_far.continuation, watch, wasted);
      } catch (const Error& error) {
        log::warning(error.what());
        break;
      }
      if (!longer.reply.has_message()) {
        wasted += longer.reply.usage;
        break;
      }
      wasted +=
          so_far.reply.usage;  // Each response is billed, but the context holds the prompt once.
      so_far = std::move(longer);
    }
    return std::move(so_far.reply);
  }

  ModelSettings settings;
  std::unique_ptr<Protocol> protocol;
  Credentials credentials;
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
      {.url = protocol.endpoint().with_query(protocol.model_url()),
       .headers = state_->credentials.headers(),
       .idle_timeout_seconds = std::min(kCheckSeconds, settings().idle_timeout_seconds),
       .stop = watch.cancelled});
  if (response.successful()) {
    const int64_t window = protocol.learn(wire::parse(response.body).value_or(wire::Value()));
    if (window > 0 && !state_->context_tokens) state_->context_tokens = window;
    return;
  }
  // Many servers lack this route, and a restricted key may not use it, so only a plain no counts.
  const RequestFailure failure = state_->presentable(classify_response(response));
  const bool unreachable =
      response.transfer == Transfer::kNobodyListens || response.transfer == Transfer::kUnreachable;
  const bool bad_key = failure.kind == RequestFailure::Kind::kKey && response.status != 403 &&
                       !contains(failure.message, "scope");
  // A cloud's path is longer than a version, and its deployments are not listed as models.
  const bool lists_models = parse_url(protocol.endpoint().url).path.rfind('/') == 0;
  const bool bad_name = failure.kind == RequestFailure::Kind::kUnknownModel && lists_models &&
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
  state_->credentials.hide(reply);
  if (reply.outcome == Outcome::kRefused) note_refusal(settings().model, reply.detail);
  reply.wasted = wasted;
  reply.seconds = clock.seconds();
  return reply;
}

}  // namespace hawkeye
