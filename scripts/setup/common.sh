# shellcheck shell=bash
# Shared by scripts/hawkeye and scripts/test, which set $root. Set-up speaks on stderr only.

tools=${HAWKEYE_TOOLS:-$root/.tools}
export HAWKEYE_TOOLS=$tools

say() { echo "hawkeye: $*" >&2; }

# Exit status 3 is hawkeye's own for "this machine lacks something".
give_up() {
  say "$@"
  exit 3
}

have() { command -v "$1" >/dev/null 2>&1; }

# Runs a command without its chatter, which is shown only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) && return
  echo "$output" | tail -n 30 >&2
  return 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif have sudo && { sudo -n true 2>/dev/null || { [ -t 2 ] && sudo -v; }; }; then
    sudo "$@"
  else
    return 1
  fi
}

try_install_packages() {
  have apt-get && as_root true || return 1
  say "installing with apt: $*"
  quietly as_root apt-get update || true
  quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"
}

install_packages() {
  try_install_packages "$@" ||
    give_up "could not install these Debian or Ubuntu packages. Ask for them, and run this again: $*"
}

# install_from_conda_forge PREFIX PACKAGE...; fails if micromamba is absent.
install_from_conda_forge() {
  local prefix=$1
  shift
  have micromamba || return 1
  say "installing from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$@"
}

# Puts programs where hawkeye looks after PATH.
link_tools() {
  mkdir -p "$tools/bin"
  ln -sf "$@" "$tools/bin/"
}

has_nvidia_gpu() { compgen -G '/dev/nvidia[0-9]*' >/dev/null; }

# Runs set-up functions with no input and no stdout, one process at a time.
set_up() {
  mkdir -p "$root/build" 2>/dev/null && [ -w "$root/build" ] ||
    give_up "cannot write to $root/build. Clone hawkeye into a folder of your own."
  (
    flock 9
    for step in "$@"; do "$step" 9>&-; done
  ) 9>"$root/build/.setup.lock" </dev/null >&2
}

for part in "$root"/scripts/setup/{build,python,cuda,hip}.sh; do
  # shellcheck source=/dev/null
  . "$part"
done
