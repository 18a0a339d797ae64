#pragma once

#include <dlfcn.h>

#include <string>

namespace hawkeye {

/// A library loaded at run time. It is never unloaded: drivers and kernels leave threads behind.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  explicit SharedLibrary(const std::string& file)
      : handle_(::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)),
        error_(handle_ == nullptr ? ::dlerror() : "") {}

  explicit operator bool() const { return handle_ != nullptr; }
  const std::string& error() const { return error_; }

  /// Null if it has no such function.
  template <typename Function>
  Function* find(const char* name) const {
    return handle_ == nullptr ? nullptr : reinterpret_cast<Function*>(::dlsym(handle_, name));
  }

 private:
  void* handle_ = nullptr;
  std::string error_;
};

}  // namespace hawkeye

/// The function `name` of `library`, with the type that its header declares.
#define HAWKEYE_FIND(library, name) (library).find<decltype(name)>(#name)
