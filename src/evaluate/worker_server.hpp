#pragma once

namespace hawkeye {

/// Raised when a request or a reply changes in a way that an older peer would misread.
constexpr int kWorkerProtocol = 2;

/// `hawkeye worker`: answers requests on stdin and stdout until its input ends, and then ends
/// every process that it started. docs/architecture.md describes the protocol.
[[noreturn]] void serve_worker();

}  // namespace hawkeye
