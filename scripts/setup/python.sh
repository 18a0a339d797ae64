# shellcheck shell=bash
# A Python with PyTorch 2: the user's if it has one, else one in the tools folder.

# Reads the package's metadata, since importing PyTorch takes seconds.
has_pytorch() {
  "$1" -c '
import sys
from importlib.metadata import version
sys.exit(sys.version_info < (3, 10) or int(version("torch").split(".")[0]) < 2)' 2>/dev/null
}

# The same choice as find_python in src/evaluate/oracle.cpp.
chosen_python() {
  if [ -n "${HAWKEYE_PYTHON:-}" ]; then
    echo "$HAWKEYE_PYTHON"
  elif [ -x "$tools/python/bin/python" ]; then
    echo "$tools/python/bin/python"
  else
    echo python3
  fi
}

# make_environment PYTHON FOLDER
make_environment() {
  "$1" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  quietly "$1" -m venv --clear "$2" || give_up "$1 could not make an environment in $2."
}

setup_pytorch() {
  if [ -n "${HAWKEYE_PYTHON:-}" ] || has_pytorch "$(chosen_python)"; then return; fi
  # Without a GPU, conda-forge's build is a tenth the size of the one that pip finds.
  if ! has_nvidia_gpu && install_from_conda_forge "$tools/python" python=3.12 pytorch-cpu numpy pip; then
    return
  fi
  make_environment python3 "$tools/python"
  # torch.compile builds against Python's headers.
  python3 -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' || try_install_packages python3-dev || true
  say "installing with pip into $tools/python: torch numpy (a few GB)"
  quietly "$tools/python/bin/python" -m pip install torch numpy setuptools || {
    rm -rf "$tools/python"
    give_up "could not install PyTorch. Name a Python that has it with --python or HAWKEYE_PYTHON."
  }
}
