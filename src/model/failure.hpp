#pragma once

#include <string>

#include "model/http.hpp"
#include "model/wire.hpp"

namespace hawkeye {

/// Why a request brought no message.
struct RequestFailure {
  enum class Kind {
    kPassing,  ///< Worth another attempt.
    kOverflow,
    kMalformedCall,
    kPolicy,
    kKey,
    kQuota,
    kUnknownModel,
    kRejected,
    kConnection,  ///< A certificate or a proxy setting.
  };

  Kind kind = Kind::kPassing;
  std::string message;  ///< In the provider's words.
  double wait_seconds = 0;
};

/// Reads the error object of any provider. `status` is 0 for one that came inside a stream.
RequestFailure classify_error(int status, const wire::Value& body);

/// For a response that was not successful, or never came.
RequestFailure classify_response(const HttpResponse& response);

}  // namespace hawkeye
