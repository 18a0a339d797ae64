#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace hawkeye {

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  ///< "Name: value"
  std::string body;                  ///< Empty: a GET.
  double idle_timeout_seconds = 0;
  /// Takes the body of a 2xx response as it arrives. Empty: it is kept in the response.
  std::function<void(std::string_view)> receive;
  /// Polled; true ends the transfer.
  std::function<bool()> stop;
};

/// How a transfer ended, whatever its HTTP status.
enum class Transfer {
  kDone,
  kStopped,
  kIdle,
  kCut,
  kNobodyListens,
  kUnreachable,
  kMisconfigured,  ///< A certificate or a proxy setting, which waiting will not mend.
};

struct HttpResponse {
  Transfer transfer = Transfer::kDone;
  std::string transfer_error;
  int status = 0;
  std::map<std::string, std::string> headers;  ///< By lower-case name.
  std::string body;

  bool successful() const { return status >= 200 && status < 300; }
};

/// Keeps connections open between requests. Safe from several threads. Follows the usual proxy and
/// CA variables, but no redirect, which could carry a key to another host.
class HttpClient {
 public:
  HttpClient();
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  HttpResponse send(const HttpRequest& request);

 private:
  void* take_session();

  std::mutex mutex_;
  std::vector<void*> idle_sessions_;  ///< libcurl multi handles, which own the connections.
};

/// Whether it is all visible ASCII, as a token must be.
bool is_one_word(std::string_view text);

struct Url {
  std::string origin;  ///< scheme://host[:port]
  std::string path;    ///< Without a final slash.
  std::string query;   ///< Without the question mark.
  bool loopback = false;
  bool encrypted = false;
};

/// Throws bad_input unless it is an http or https URL with no password in it.
Url parse_url(const std::string& text);

/// The wait that the response's headers ask for, in seconds; 0 if none.
double requested_wait(const HttpResponse& response);

}  // namespace hawkeye
