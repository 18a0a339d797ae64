#include "model/http.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <ctime>
#include <exception>
#include <memory>

#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr size_t kKeptBodyLimit = size_t{8} << 20;
constexpr int kPollMilliseconds = 100;
constexpr long kConnectSeconds = 20;

/// One request on one easy handle.
class Exchange {
 public:
  Exchange(const HttpRequest& request, CURLM* session) : request_(request), session_(session) {
    for (const auto& header : request.headers) {
      headers_ = curl_slist_append(headers_, header.c_str());
    }
    // Otherwise a large body first waits for a "100 Continue" that many servers never send.
    headers_ = curl_slist_append(headers_, "Expect:");
    set(CURLOPT_HTTPHEADER, headers_);
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_USERAGENT, "hawkeye/" HAWKEYE_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TCP_KEEPALIVE, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_HEADERFUNCTION, &deliver<&Exchange::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &deliver<&Exchange::on_body>);
    set(CURLOPT_WRITEDATA, this);
    if (!request.body.empty()) {
      set(CURLOPT_POSTFIELDS, request.body.data());
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    }
    if (parse_url(request.url).loopback) set(CURLOPT_PROXY, "");
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const auto bundle = environment_variable(variable)) {
        set(CURLOPT_CAINFO, bundle->c_str());
        set(CURLOPT_PROXY_CAINFO, bundle->c_str());
      }
    }
    curl_multi_add_handle(session_, handle_);
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange() {
    curl_multi_remove_handle(session_, handle_);
    curl_easy_cleanup(handle_);
    curl_slist_free_all(headers_);
  }

  HttpResponse run() {
    response_.transfer = transfer();
    if (thrown_) std::rethrow_exception(thrown_);
    return std::move(response_);
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle_, option, value);
  }

  long info(CURLINFO name) const {
    long value = 0;
    curl_easy_getinfo(handle_, name, &value);
    return value;
  }

  /// An exception must not unwind through libcurl, so it is kept for run().
  template <bool (Exchange::*Handler)(std::string_view)>
  static size_t deliver(char* data, size_t /*one*/, size_t size, void* self) {
    auto& exchange = *static_cast<Exchange*>(self);
    exchange.silence_ = {};
    try {
      return (exchange.*Handler)({data, size}) ? size : 0;
    } catch (...) {
      exchange.thrown_ = std::current_exception();
      return 0;
    }
  }

  bool on_header(std::string_view line) {
    response_.status = static_cast<int>(info(CURLINFO_RESPONSE_CODE));
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
    return true;
  }

  bool on_body(std::string_view bytes) {
    if (response_.successful() && request_.receive) {
      request_.receive(bytes);
      return true;
    }
    response_.body += bytes;
    return response_.body.size() <= kKeptBodyLimit;
  }

  Transfer transfer() {
    while (true) {
      int running = 0;
      if (const CURLMcode code = curl_multi_perform(session_, &running); code != CURLM_OK) {
        response_.transfer_error = curl_multi_strerror(code);
        return Transfer::kCut;
      }
      int queued = 0;
      if (const CURLMsg* message = curl_multi_info_read(session_, &queued)) {
        return ending(message->data.result);
      }
      if (request_.stop && request_.stop()) return Transfer::kStopped;
      if (silence_.seconds() > request_.idle_timeout_seconds) {
        response_.transfer_error =
            fmt::format("nothing arrived for {:g} s", request_.idle_timeout_seconds);
        return info(CURLINFO_REQUEST_SIZE) > 0 ? Transfer::kIdle : Transfer::kUnreachable;
      }
      curl_multi_poll(session_, nullptr, 0, kPollMilliseconds, nullptr);
    }
  }

  Transfer ending(CURLcode code) {
    if (code == CURLE_OK) return Transfer::kDone;
    response_.transfer_error = error_[0] != '\0' ? error_.data() : curl_easy_strerror(code);
    if (const long tunnel = info(CURLINFO_HTTP_CONNECTCODE); tunnel >= 400) {
      response_.transfer_error = fmt::format("the proxy answered HTTP {}", tunnel);
      return tunnel < 500 ? Transfer::kMisconfigured : Transfer::kUnreachable;
    }
    switch (code) {
      case CURLE_COULDNT_CONNECT:
        return info(CURLINFO_OS_ERRNO) == ECONNREFUSED ? Transfer::kNobodyListens
                                                       : Transfer::kUnreachable;
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_RESOLVE_PROXY:
      case CURLE_OPERATION_TIMEDOUT:
      case CURLE_SSL_CONNECT_ERROR:
        return Transfer::kUnreachable;
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE:
      case CURLE_UNSUPPORTED_PROTOCOL:
        return Transfer::kMisconfigured;
      default:
        return Transfer::kCut;
    }
  }

  const HttpRequest& request_;
  CURLM* session_;
  CURL* handle_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_{};
  HttpResponse response_;
  Stopwatch silence_;
  std::exception_ptr thrown_;
};

std::string url_part(CURLU* url, CURLUPart which) {
  char* text = nullptr;
  if (curl_url_get(url, which, &text, 0) != CURLUE_OK) return {};
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, &curl_free);
  return text;
}

bool holds_credential(CURLU* url) {
  if (!url_part(url, CURLUPART_USER).empty() || !url_part(url, CURLUPART_PASSWORD).empty()) {
    return true;
  }
  for (const auto& parameter : split(lower_case(url_part(url, CURLUPART_QUERY)), '&')) {
    const std::string name = parameter.substr(0, parameter.find('='));
    for (const char* word : {"key", "token", "secret", "pass", "sig", "auth", "cred", "code"}) {
      if (contains(name, word)) return true;
    }
  }
  return false;
}

std::optional<double> header_number(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(value)) return std::nullopt;
  return std::max(0.0, value);
}

}  // namespace

HttpClient::HttpClient() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) {
    throw machine_lacks("libcurl does not start: {}.", curl_easy_strerror(started));
  }
}

HttpClient::~HttpClient() {
  for (void* session : idle_sessions_) curl_multi_cleanup(session);
}

void* HttpClient::take_session() {
  const std::scoped_lock lock(mutex_);
  if (idle_sessions_.empty()) return curl_multi_init();
  void* session = idle_sessions_.back();
  idle_sessions_.pop_back();
  return session;
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  std::unique_ptr<void, decltype(&curl_multi_cleanup)> session(take_session(), &curl_multi_cleanup);
  HttpResponse response = Exchange(request, session.get()).run();
  // After any other ending the connection is suspect, and HTTP/2 would use it again.
  if (response.transfer == Transfer::kDone) {
    const std::scoped_lock lock(mutex_);
    idle_sessions_.push_back(session.release());
  }
  return response;
}

bool is_one_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Url parse_url(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), &curl_url_cleanup);
  const bool parsed = curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = url_part(url.get(), CURLUPART_SCHEME);
  if (!parsed || (scheme != "http" && scheme != "https") || contains(text, "#")) {
    const bool may_hold_secret = text.find_first_of("@?#") != std::string::npos;
    throw bad_input("{} is not an http or https URL. Write it like http://localhost:8080/v1.",
                    may_hold_secret ? "the base URL" : "'" + text + "'");
  }
  if (holds_credential(url.get())) {
    throw bad_input(
        "a base URL may hold no password, key or token, because runs store it. Put that in the "
        "provider's key variable, or in HAWKEYE_<PROVIDER>_HEADERS.");
  }
  const std::string host = lower_case(url_part(url.get(), CURLUPART_HOST));
  const std::string port = url_part(url.get(), CURLUPART_PORT);
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  Url result{
      .origin = scheme + "://" + host + (port.empty() ? "" : ":" + port),
      .path = url_part(url.get(), CURLUPART_PATH),
      .query = url_part(url.get(), CURLUPART_QUERY),
      .loopback = host == "localhost" || host == "[::1]" || (numeric && host.starts_with("127.")),
      .encrypted = scheme == "https"};
  while (result.path.ends_with('/')) result.path.pop_back();
  return result;
}

double requested_wait(const HttpResponse& response) {
  if (const auto found = response.headers.find("retry-after-ms"); found != response.headers.end()) {
    if (const auto milliseconds = header_number(found->second)) return *milliseconds / 1000;
  }
  const auto found = response.headers.find("retry-after");
  if (found == response.headers.end()) return 0;
  if (const auto seconds = header_number(found->second)) return *seconds;
  const time_t date = curl_getdate(found->second.c_str(), nullptr);
  return std::max(0.0, std::difftime(date, std::time(nullptr)));
}

}  // namespace hawkeye
