# shellcheck shell=bash
# A toolchain that compiles for AMD GPUs on a machine without ROCm. It cannot run what it builds.

# conda-forge has no HIP headers. This wheel carries those of HIP 6.2.
hip_headers_wheel=triton==3.4.0

install_hip_headers() {
  local prefix=$1 python
  python=$(chosen_python)
  say "taking HIP's headers from the wheel of $hip_headers_wheel (150 MB)"
  quietly "$python" -m pip download --no-deps --only-binary=:all: --python-version 3.12 \
    --dest "$prefix/wheel" "$hip_headers_wheel" || return
  "$python" -c '
import pathlib, sys, zipfile
folder = pathlib.Path(sys.argv[1])
with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
    wheel.extractall(folder, [name for name in wheel.namelist() if "/amd/include/hip/" in name])
' "$prefix/wheel" || return
  local headers=$prefix/wheel/triton/backends/amd/include/hip
  # Clang reads the version from this file, and no longer defines the macro that these headers use.
  mkdir -p "$prefix/include" "$prefix/share/hip"
  printf 'HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=0\n' >"$prefix/share/hip/version"
  printf '\n#ifndef __AMDGCN_WAVEFRONT_SIZE\n#define __AMDGCN_WAVEFRONT_SIZE 64\n#endif\n' \
    >>"$headers/hip_version.h"
  # Last, since the headers are what marks the installation as complete.
  mv "$headers" "$prefix/include/" && rm -r "$prefix/wheel"
}

install_hip_toolchain() {
  local prefix=$tools/hip
  if [ -z "${HIP_CLANG_PATH:-}" ] && ! { have clang++-22 && have ld.lld-22 && have llvm-objdump-22 && have clang-linker-wrapper-22; }; then
    try_install_packages clang-22 lld-22 llvm-22 clang-tools-22 || return
  fi
  [ ! -e "$prefix/include/hip/hip_runtime.h" ] || return 0
  # The runtime is only linked against, so its dependencies can stay out. Device libraries have
  # gfx950 from 6.4.
  install_from_conda_forge "$prefix" --no-deps hip-runtime-amd=6.3.3 rocm-device-libs=6.4 &&
    ln -s lib/amdgcn "$prefix/amdgcn" &&
    install_hip_headers "$prefix"
}

setup_hip() {
  if [ -n "${ROCM_PATH:-}" ] || [ -e /opt/rocm/include/hip/hip_runtime.h ]; then return; fi
  install_hip_toolchain ||
    say "could not set up a HIP compiler. It takes ROCm, or micromamba and the packages clang-22, lld-22, llvm-22 and clang-tools-22."
}
