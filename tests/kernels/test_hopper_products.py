"""The Hopper matrix products and convolution, on shapes and inputs that reach their rare paths."""

import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, needs_nvcc

KERNELS = ROOT / "reference_kernels"
# One ragged tile; tiles that are all split; a full round and then split tiles.
PRODUCT_SHAPES = ["M=77,N=384,K=128", "M=1,N=128,K=4352", "M=2100,N=2176,K=1280"]
SHAPES = {
    "gemm_bf16": [*PRODUCT_SHAPES, "M=300,N=100,K=200"],
    "gemm_fp8": [*PRODUCT_SHAPES, "M=2100,N=2176,K=10240"],
    "gemm_mxfp4": PRODUCT_SHAPES,
    "gemm_nvfp4": PRODUCT_SHAPES,
    "swiglu_bf16": ["TOKENS=77,WIDTH=128,HIDDEN=384", "TOKENS=1100,WIDTH=1280,HIDDEN=1920"],
    "conv2d_bf16": [
        "B=1,SIDE=1,CHANNELS=384",
        "B=3,SIDE=13,CHANNELS=128",
        "B=9,SIDE=53,CHANNELS=256",
    ],
}
# An op, and an edit to how it draws its inputs.
HARD_INPUTS = {
    "fp8 with like signs": ("gemm_fp8", "torch.randn", "torch.rand"),
    "mxfp4 with like signs": ("gemm_mxfp4", "return [packed,", "return [packed & 0x77,"),
    "mxfp4 at the edge of e4m3": ("gemm_mxfp4", "randint(120, 125", "randint(110, 125"),
    "mxfp4 past e4m3": ("gemm_mxfp4", "randint(120, 125", "randint(90, 150"),
    "mxfp4 with tiny scales": ("gemm_mxfp4", "randint(120, 125", "randint(68, 73"),
}


def evaluate(hawkeye, op, name, shapes):
    sets = [word for shape in shapes for word in ("--set", shape)]
    flags = ["--arch", "sm_90", "--baseline", "eager", "--json"]
    return hawkeye("eval", op, KERNELS / name / "sm_90.cu", *flags, *sets).json


@pytest.mark.gpu
@pytest.mark.parametrize("name", SHAPES)
def test_edges_of_the_family(hawkeye, name):
    verdict = evaluate(hawkeye, KERNELS / name / "op.py", name, SHAPES[name])
    assert verdict["status"] == "correct", verdict["reason"]


@pytest.mark.gpu
@pytest.mark.parametrize("case", HARD_INPUTS)
def test_inputs_that_the_fast_path_cannot_serve(hawkeye, case):
    name, old, new = HARD_INPUTS[case]
    source = (KERNELS / name / "op.py").read_text()
    assert old in source
    op = hawkeye.write("op.py", source.replace(old, new))
    verdict = evaluate(hawkeye, op, name, ["M=300,N=384,K=4096"])
    assert verdict["status"] == "correct", verdict["reason"]


@pytest.mark.gpu
def test_a_depth_that_tma_cannot_follow_is_declined(hawkeye):
    verdict = evaluate(hawkeye, KERNELS / "gemm_bf16/op.py", "gemm_bf16", ["M=64,N=128,K=100"])
    assert verdict["status"] == "unsupported"


@needs_nvcc
def test_split_schedule_runs_every_step_once(tmp_path):
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    source = Path(__file__).with_name("split_schedule_check.cu")
    program = tmp_path / "check"
    subprocess.run(
        [nvcc, "-std=c++20", "-O1", "-I", ROOT / "include", source, "-o", program], check=True
    )
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
