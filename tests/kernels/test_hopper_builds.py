"""Every Hopper kernel compiles with no GPU: today's, and those written against released headers."""

import pytest
from conftest import ROOT, needs_nvcc

pytestmark = needs_nvcc

# Quick tests compile the same main loops with other hooks, or run these on the emulator.
COVERED = ("gated_deltanet", "gemm_fp8", "moe_swiglu", "retention", "swiglu_bf16")
COVERED += ("attention_causal", "deltanet", "forgetting_attention", "gemm_bf16")
COVERED += ("linear_attention", "linear_cross_entropy", "rebased_attention")
COVERED += ("gemm_mxfp4", "rmsnorm_residual")
KERNELS = [
    pytest.param(path, marks=[pytest.mark.slow] if path.parent.name in COVERED else [])
    for path in sorted(ROOT.glob("reference_kernels/*/sm_90.cu"))
]
# Between them, these use all of the released interfaces to the main loops.
TELLING = ("swiglu_bf16", "gemm_mxfp4", "forgetting_attention", "softmax_bf16")
RELEASED = [
    pytest.param(path, marks=[] if path.stem in TELLING else pytest.mark.slow)
    for path in sorted(ROOT.glob("tests/released/*/reference_kernels/*.cu"))
]
ANY_OP = ROOT / "examples/gelu_bias.py"


def assert_compiles(hawkeye, kernel):
    verdict = hawkeye("eval", ANY_OP, kernel, "--arch", "sm_90", "--compile-only", "--json").json
    assert verdict["status"] == "not_run", verdict["reason"]
    assert "serialized" not in verdict["compiler_output"]


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda path: path.parent.name)
def test_a_reference_kernel_compiles(hawkeye, kernel):
    assert_compiles(hawkeye, kernel)


@pytest.mark.parametrize("kernel", RELEASED, ids=lambda path: path.stem)
def test_a_released_kernel_compiles(hawkeye, kernel):
    assert_compiles(hawkeye, kernel)


def test_every_released_include_path_compiles(hawkeye):
    names = sorted(path.name for path in ROOT.glob("include/hawkeye/blocks/*.h"))
    assert len(names) == 43
    for_nvidia = [name for name in names if "gfx950" not in name and "mfma" not in name]
    includes = "".join(f"#include <hawkeye/blocks/{name}>\n" for name in for_nvidia)
    entry = 'extern "C" int hawkeye_run(const hawkeye_call*) { return 0; }\n'
    assert_compiles(hawkeye, hawkeye.write("all.cu", includes + entry))
