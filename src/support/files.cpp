#include "support/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "support/error.hpp"

namespace hawkeye {

void Descriptor::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

std::string read_file(const fs::path& file, size_t limit) {
  const Descriptor input(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 65536> block;
  while (input) {
    const ssize_t count = ::read(input.get(), block.data(), block.size());
    if (count == 0) return content;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) break;
    content.append(block.data(), count);
    if (content.size() > limit) {
      throw bad_input("{} is over the limit of {} KiB. Pass a smaller file.", file.string(),
                      limit / 1024);
    }
  }
  throw bad_input("cannot read {}: {}. Check the path.", file.string(), std::strerror(errno));
}

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

void write_file(const fs::path& file, std::string_view content) {
  std::error_code ignored;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), ignored);
  const fs::path partial = fmt::format("{}.{}.partial", file.string(), ::gettid());
  const Descriptor output(::open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (output && write_all(output.get(), content) && ::rename(partial.c_str(), file.c_str()) == 0) {
    return;
  }
  const std::string cause = std::strerror(errno);
  fs::remove(partial, ignored);
  throw machine_lacks("cannot write {}: {}. Check the folder's permissions and free space.",
                      file.string(), cause);
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) {
  std::error_code ignored;
  fs::create_directories(parent, ignored);
  std::string pattern = fs::absolute(parent / "hawkeye-XXXXXX").string();
  if (::mkdtemp(pattern.data()) == nullptr) {
    throw machine_lacks("cannot make a folder in {}: {}. Check its permissions and free space.",
                        parent.string(), std::strerror(errno));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void TemporaryFolder::publish(const fs::path& destination) {
  std::error_code error;
  fs::rename(path_, destination, error);
  if (error && !fs::is_directory(destination)) {
    throw machine_lacks("cannot create {}: {}", destination.string(), error.message());
  }
}

FileLock::FileLock(const fs::path& file) {
  // Opened before it is created: Linux refuses O_CREAT on another user's file in /tmp.
  file_ = Descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file_) {
    file_ = Descriptor(::open(file.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0444));
    if (file_) ::fchmod(file_.get(), 0444);
  }
  if (!file_)
    throw machine_lacks("cannot open the lock {}: {}", file.string(), std::strerror(errno));
}

void FileLock::lock() {
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
}

bool FileLock::try_lock() { return ::flock(file_.get(), LOCK_EX | LOCK_NB) == 0; }

void FileLock::unlock() { ::flock(file_.get(), LOCK_UN); }

}  // namespace hawkeye
