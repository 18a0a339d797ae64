# shellcheck shell=bash
# The compiler and libraries that hawkeye itself needs, and its build.

has_header() {
  local folder
  for folder in /usr/include /usr/include/*-linux-gnu /usr/local/include ${CMAKE_PREFIX_PATH:+${CMAKE_PREFIX_PATH//://include }/include}; do
    [ -e "$folder/$1" ] && return
  done
  return 1
}

# require PROGRAM_OR_HEADER:PACKAGE...
require() {
  local entry missing=()
  for entry in "$@"; do
    have "${entry%:*}" || has_header "${entry%:*}" || missing+=("${entry#*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

setup_libraries() {
  require c++:g++ cmake:cmake ninja:ninja-build objdump:binutils CLI/CLI.hpp:libcli11-dev \
    nlohmann/json.hpp:nlohmann-json3-dev curl/curl.h:libcurl4-openssl-dev \
    spdlog/spdlog.h:libspdlog-dev fmt/format.h:libfmt-dev openssl/sha.h:libssl-dev \
    seccomp.h:libseccomp-dev
}

configure() {
  local generator=(-G Ninja)
  [ ! -e "$root/build/CMakeCache.txt" ] || generator=()
  quietly cmake -S "$root" -B "$root/build" "${generator[@]}" "$@" ||
    give_up "CMake failed; its message is above. After a move or an upgrade, delete $root/build."
}

build() {
  cmake --build "$root/build" --parallel "$(nproc)" --target "$@" ||
    give_up "the build failed; the compiler's message is above. It needs g++ 12 or later."
}

build_hawkeye() {
  [ -e "$root/build/build.ninja" ] || [ -e "$root/build/Makefile" ] || configure
  if [ -x "$root/build/hawkeye" ]; then
    quietly build hawkeye || exit 3
  else
    say "building $root/build/hawkeye, which takes a few minutes the first time"
    build hawkeye
  fi
}
