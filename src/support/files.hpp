#pragma once

#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

namespace hawkeye {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

/// Throws bad_input if the file cannot be read, or is larger than `limit` bytes.
std::string read_file(const fs::path& file, size_t limit = std::numeric_limits<size_t>::max());

/// Replaces the file in one step, so a reader never sees part of it. Creates its folder.
void write_file(const fs::path& file, std::string_view content);

/// Writes all of `bytes`; false with errno set if it could not.
bool write_all(int fd, std::string_view bytes);

/// A private folder that is removed with its contents.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const fs::path& parent = fs::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const fs::path& path() const { return path_; }

  /// Moves the folder to `destination` in one step. If another process was first, theirs stays.
  void publish(const fs::path& destination);

 private:
  fs::path path_;
};

/// An exclusive lock between processes, released when its holder ends in any way.
class FileLock {
 public:
  explicit FileLock(const fs::path& file);
  void lock();
  bool try_lock();
  void unlock();

 private:
  Descriptor file_;
};

}  // namespace hawkeye
