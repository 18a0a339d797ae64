# shellcheck shell=bash
# NVIDIA's disassembler, which some installations of nvcc lack. The toolkit itself is the user's.

setup_cuda() {
  local nvcc program version
  nvcc=$(PATH="${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin" command -v nvcc) || return 0
  for program in cuobjdump nvdisasm; do
    PATH="$(dirname "$(readlink -f "$nvcc")"):$PATH:$tools/bin" have "$program" && continue
    version=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\.[0-9]*\).*/\1/p')
    if install_from_conda_forge "$tools/cuda" "cuda-version=$version" cuda-cuobjdump cuda-nvdisasm; then
      link_tools "$tools"/cuda/bin/{cuobjdump,nvdisasm}
    elif say "installing with pip into $tools/cuda: nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm" &&
      quietly "$(chosen_python)" -m pip install --upgrade --target "$tools/cuda" nvidia-cuda-{cuobjdump,nvdisasm}; then
      link_tools "$tools"/cuda/nvidia/*/bin/{cuobjdump,nvdisasm}
    else
      say "could not install cuobjdump and nvdisasm, so evidence will come from PTX, not machine code."
    fi
    return 0
  done
}
