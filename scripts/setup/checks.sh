# shellcheck shell=bash
# What only scripts/test needs.

checks=$tools/checks
# One version, since each formats a little differently.
clang_version=22

# An environment of its own that also sees the chosen Python's packages, which stay untouched.
setup_checks() {
  require gtest/gtest.h:libgtest-dev make:make dpkg-shlibdeps:dpkg-dev file:file
  local python wanted
  python=$(chosen_python)
  wanted=$(command -v "$python" && cat "$root/tests/requirements.txt")
  [ "$wanted" != "$(cat "$checks/installed" 2>/dev/null)" ] || return 0
  say "installing with pip into $checks: $(grep -v '^#' "$root/tests/requirements.txt" | xargs)"
  make_environment "$python" "$checks"
  quietly "$checks/bin/python" -m pip install -r "$root/tests/requirements.txt" ||
    give_up "could not install the packages of tests/requirements.txt."
  "$python" -c 'import os, torch; print(os.path.dirname(torch.__path__[0]))' \
    >"$("$checks/bin/python" -c 'import site; print(site.getsitepackages()[0])')/pytorch.pth"
  echo "$wanted" >"$checks/installed"
}

setup_clang_tools() {
  local programs=("clang-format-$clang_version" "clang-tidy-$clang_version") program
  if have "${programs[0]}" && have "${programs[1]}"; then return; fi
  try_install_packages "${programs[@]}" && return
  if ! install_from_conda_forge "$tools/clang" "clang-tools=$clang_version"; then
    say "installing with pip into $tools/clang: clang-format clang-tidy"
    make_environment "$(chosen_python)" "$tools/clang"
    quietly "$tools/clang/bin/python" -m pip install clang-{format,tidy}"==$clang_version.*" ||
      give_up "could not install ${programs[*]}. Ask for those packages."
  fi
  mkdir -p "$tools/bin"
  for program in "${programs[@]}"; do ln -sf "$tools/clang/bin/${program%-*}" "$tools/bin/$program"; done
}

build_for_tests() {
  grep -qs '^HAWKEYE_TESTS:BOOL=ON' "$root/build/CMakeCache.txt" ||
    configure -DHAWKEYE_TESTS=ON -DHAWKEYE_WERROR=ON
  build hawkeye unit_tests
}
