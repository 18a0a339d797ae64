#pragma once

#include <memory>
#include <mutex>

#include "run/record.hpp"
#include "support/stopwatch.hpp"

namespace hawkeye {

/// The one writer of a run folder. An event is in the log before it is in the record, so the run
/// can be cut off at any instant. Safe from several threads.
class Run {
 public:
  /// The record, locked against other threads for as long as this lives. Its holder may append.
  class View {
   public:
    View(std::recursive_mutex& mutex, const RunRecord& record) : lock_(mutex), record_(record) {}
    const RunRecord* operator->() const { return &record_; }
    const RunRecord& operator*() const { return record_; }

   private:
    std::unique_lock<std::recursive_mutex> lock_;
    const RunRecord& record_;
  };

  /// Makes the folder, with copies of the op and the user's kernels. An empty `folder` means
  /// hawkeye-runs/OP-TIMESTAMP. Throws bad_input if it already holds something.
  static std::unique_ptr<Run> create(fs::path folder, const RunSettings& settings);

  /// Throws bad_input if another process is writing it.
  static std::unique_ptr<Run> reopen(const fs::path& folder);

  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  View view() const { return {mutex_, record_}; }

  /// The record without the lock, for the times when one thread is at work.
  const RunRecord& record() const { return record_; }

  /// The run's clock, which stands still between sittings.
  double seconds() const { return earlier_seconds_ + sitting_.seconds(); }

  /// Throws machine_lacks if the log cannot be written; the run then resumes from the event before.
  void append(Event event);

  /// Numbers the candidate, and stores it with its source. Returns its id.
  int add_candidate(Attempt attempt, const std::string& source);

  /// Begins a sitting, in which `settings` hold.
  void start(const RunSettings& settings);

  /// Records the loaded op, and keeps copies of its sources. Throws bad_input if they are not the
  /// ones that the run's verdicts rest on.
  void open(Opened opened);

  /// Claims disk space for a reply before it is paid for. Throws machine_lacks if there is none.
  void reserve_space();

  /// Removes a run in which nothing has happened yet, so that its folder can be used again.
  void discard();

  /// The copies of the --from kernels.
  std::vector<fs::path> user_kernels() const;

  /// RUN/best.EXT, a copy of the best candidate.
  fs::path best_file() const;

 private:
  explicit Run(const fs::path& folder);
  void refresh_best_file() const;
  void copy_sources(const std::vector<SourceFile>& sources) const;

  mutable std::recursive_mutex mutex_;
  RunRecord record_;
  Descriptor log_;
  off_t log_size_ = 0;
  double earlier_seconds_ = 0;
  Stopwatch sitting_;
};

/// The NAME of OP.py:NAME; else the file's stem, or its folder's name for an op.py.
std::string op_name(const OpRequest& op);

}  // namespace hawkeye
