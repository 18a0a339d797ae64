#include "run/run.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "evaluate/op_files.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace hawkeye {
namespace {

constexpr const char* kDefaultParent = "hawkeye-runs";

fs::path claim_default_folder(const std::string& name) {
  const fs::path parent = kDefaultParent;
  fs::create_directories(parent);
  const auto stem = fmt::format("{}-{:%Y%m%d-%H%M%S}", name, fmt::localtime(std::time(nullptr)));
  fs::path folder = parent / stem;
  for (int n = 2; !fs::create_directory(folder); ++n)
    folder = parent / fmt::format("{}-{}", stem, n);
  return folder;
}

fs::path user_kernel_copy(const fs::path& folder, size_t index, const fs::path& original) {
  return folder / "from" / std::to_string(index + 1) / original.filename();
}

/// The log's length without a torn last line, which read_run leaves out too.
off_t intact_length(const fs::path& file) {
  std::ifstream log(file);
  off_t length = 0;
  for (std::string line; std::getline(log, line) && !log.eof();) {
    if (log.peek() != EOF || Json::accept(line)) length += std::ssize(line) + 1;
  }
  return length;
}

Error cannot_write(const fs::path& folder, int cause) {
  return machine_lacks("cannot write {}: {}. {}", run_log_file(folder).string(),
                       std::strerror(cause),
                       cause == EFBIG ? "Raise the limit on a file's size, `ulimit -f`."
                                      : "Make room, or check the folder's permissions.");
}

}  // namespace

std::string op_name(const OpRequest& op) {
  if (!op.name.empty()) return op.name;
  const fs::path file = fs::absolute(op.path).lexically_normal();
  const std::string folder = file.parent_path().filename().string();
  return file.stem() == "op" && !folder.empty() ? folder : file.stem().string();
}

Run::Run(const fs::path& folder)
    : record_{.folder = folder},
      log_(::open(run_log_file(folder).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!log_) throw cannot_write(folder, errno);
  if (::flock(log_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw bad_input("another hawkeye is writing {}. Wait for it, or stop it.", folder.string());
  }
}

Run::~Run() {
  if (log_size_ > 0) std::ignore = ::ftruncate(log_.get(), log_size_);  // Frees the reserve.
}

std::unique_ptr<Run> Run::create(fs::path folder, const RunSettings& settings) {
  const std::string op_source = read_file(settings.op.path);
  for (const auto& kernel : settings.from) read_kernel_file(kernel);  // Before a folder is made.
  if (folder.empty()) folder = claim_default_folder(op_name(settings.op));
  const auto holds_run = [&] {
    std::error_code absent;
    return fs::file_size(run_log_file(folder), absent) > 0 && !absent;
  };
  // An empty log is what a start that was cut off leaves behind.
  if (fs::exists(folder) && !fs::exists(run_log_file(folder)) &&
      !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw bad_input("{} is not an empty folder. Give --out a new one.", folder.string());
  }
  fs::create_directories(folder);
  std::unique_ptr<Run> run(new Run(folder));
  if (holds_run()) {
    throw bad_input(
        "{0} already holds a run. Continue it with `hawkeye optimize --resume {0}`, or "
        "give --out a new folder.",
        folder.string());
  }
  write_file(run->record_.op_file(), op_source);
  run->start(settings);
  return run;
}

std::unique_ptr<Run> Run::reopen(const fs::path& folder) {
  if (!fs::exists(run_log_file(folder))) read_run(folder);  // Says what is wrong.
  std::unique_ptr<Run> run(new Run(folder));
  run->record_ = read_run(folder);
  run->earlier_seconds_ = run->record_.seconds;
  run->log_size_ = intact_length(run_log_file(folder));
  if (::ftruncate(run->log_.get(), run->log_size_) != 0) throw cannot_write(folder, errno);
  run->refresh_best_file();
  return run;
}

void Run::start(const RunSettings& settings) {
  const View run = view();
  for (size_t i = 0; i < settings.from.size(); ++i) {
    const fs::path copy = user_kernel_copy(run->folder, i, settings.from[i]);
    if (!fs::exists(copy)) write_file(copy, read_kernel_file(settings.from[i]));
  }
  append(Started{.name = op_name(settings.op),
                 .time = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
                 .settings = settings});
}

void Run::copy_sources(const std::vector<SourceFile>& sources) const {
  const fs::path original = record_.op_request().path;
  const fs::path mirror = record_.folder / "sources";
  for (const auto& source : users_sources(sources)) {
    const fs::path file = source_path(original, source);
    const fs::path copy =
        mirror / source_path(record_.settings().op.path, source).lexically_normal().relative_path();
    // A worker on another machine may have read a file that is only there.
    if (fs::exists(copy) || !fs::exists(file)) continue;
    const std::string content = read_file(file);
    if (sha256(content) != source.hash) {
      throw bad_input(
          "{} is not what the op read: it was edited meanwhile, or the worker has another file at "
          "that path. Run the command again once they agree.",
          file.lexically_normal().string());
    }
    write_file(copy, content);
  }
  if (fs::exists(mirror)) write_file(record_.mirrored_op_file(), read_file(record_.op_file()));
}

void Run::open(Opened opened) {
  const View run = view();
  run->require_same_sources(opened.op.sources);
  // Read from the copies, a module on PYTHONPATH would get another path.
  if (!run->sources().empty() && run->op_request().path != run->settings().op.path)
    opened.op.sources = run->opened->op.sources;
  copy_sources(opened.op.sources);
  append(std::move(opened));
}

void Run::append(Event event) {
  const std::scoped_lock lock(mutex_);
  const double now = seconds();
  const std::string line = to_text(event_to_json(event, now)) + '\n';
  // A reply is the one thing that costs money to get again, so it also survives a power cut. A
  // network file system may tell only then that it is full.
  const bool syncs = std::holds_alternative<Replied>(event);
  if (!write_all(log_.get(), line) || (syncs && ::fdatasync(log_.get()) != 0 && errno != EINVAL)) {
    const int cause = errno;
    std::ignore = ::ftruncate(log_.get(), log_size_);
    throw cannot_write(record_.folder, cause);
  }
  log_size_ += std::ssize(line);

  if (const auto* next = std::get_if<Briefed>(&event)) {
    // The log keeps the conversation that this one replaces. Memory need not.
    const int last = record_.agents[next->agent].conversation;
    if (last != 0) record_.conversations.at(last - 1) = {{.id = last, .agent = next->agent}};
  }
  const int best_before = record_.best_id;
  record_.apply(std::move(event), now);
  if (record_.best_id != best_before) refresh_best_file();
}

int Run::add_candidate(Attempt attempt, const std::string& source) {
  const View run = view();
  const int id = static_cast<int>(run->candidates.size()) + 1;
  attempt.id = id;
  attempt.file = fmt::format("candidates/{:04}{}", id, best_file().extension().string());
  attempt.hash = sha256(source);
  write_file(run->folder / attempt.file, source);
  append(std::move(attempt));
  return id;
}

void Run::reserve_space() {
  constexpr off_t kReserve = 4 << 20;
  const std::scoped_lock lock(mutex_);
  if (rlimit size{}; ::getrlimit(RLIMIT_FSIZE, &size) == 0 &&
                     size.rlim_cur < static_cast<rlim_t>(log_size_ + kReserve)) {
    throw cannot_write(record_.folder, EFBIG);
  }
  // A file system that cannot reserve space is no reason to stop.
  if (::fallocate(log_.get(), FALLOC_FL_KEEP_SIZE, log_size_, kReserve) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    throw cannot_write(record_.folder, errno);
  }
}

void Run::discard() {
  std::error_code ignored;
  for (const char* copies : {"from", "sources"}) fs::remove_all(record_.folder / copies, ignored);
  for (const auto& path : {record_.op_file(), run_log_file(record_.folder), record_.folder}) {
    fs::remove(path, ignored);
  }
  if (record_.folder.parent_path() == kDefaultParent) fs::remove(kDefaultParent, ignored);
}

std::vector<fs::path> Run::user_kernels() const {
  const View run = view();
  std::vector<fs::path> copies;
  for (const auto& original : run->settings().from) {
    copies.push_back(user_kernel_copy(run->folder, copies.size(), original));
  }
  return copies;
}

fs::path Run::best_file() const {
  const View run = view();
  return run->folder / ("best" + run->opened->machine.architecture.extension());
}

void Run::refresh_best_file() const {
  if (const auto* best = record_.best()) {
    write_file(best_file(), record_.source(*best));
  } else if (record_.opened) {
    fs::remove(best_file());
  }
}

}  // namespace hawkeye
