"""Every kernel of the library that a Hopper GPU can run, as the verifier judges it there."""

import pytest
from conftest import ROOT

pytestmark = pytest.mark.gpu

KERNELS = ROOT / "reference_kernels"
# Ragged, and with more tiles than the chip has room for at once.
PRODUCT, SEQUENCES = "M=2100,N=2304,K=1280", "B=3,T=1100,H=12"
SIZES = {
    "conv2d_bf16": "B=5,SIDE=37,CHANNELS=128",
    "gemm": PRODUCT,
    "linear_cross_entropy": "TOKENS=700,WIDTH=256,VOCABULARY=9000",
    "moe_swiglu": "TOKENS=900,WIDTH=512,HIDDEN=264,EXPERTS=12,CHOSEN=3",
    "rmsnorm_residual": "ROWS=700",
    "softmax_bf16": "ROWS=70",
    "swiglu_bf16": "TOKENS=1100,WIDTH=520,HIDDEN=2304",
}


@pytest.mark.parametrize(
    "name", [str(file.relative_to(KERNELS)) for file in sorted(KERNELS.glob("*/sm_[89]0.cu"))]
)
def test_it_is_correct(hawkeye, name):
    kernel = KERNELS / name
    sizes = next((each for op, each in SIZES.items() if name.startswith(op)), SEQUENCES)
    terms = ["--arch", kernel.stem, "--set", sizes, "--baseline", "none", "--json"]
    verdict = hawkeye("eval", kernel.parent / "op.py", kernel, *terms).json
    assert verdict.get("status") == "correct", verdict.get("reason", verdict)


@pytest.mark.parametrize("sizes", ["B=2,T=8192,H=16", "B=1,T=5000,H=3", "B=5,T=300,H=31,D=64"])
def test_gated_deltanet_returns_a_state_within_the_limits_of_float32(hawkeye, sizes):
    source = (KERNELS / "gated_deltanet/op.py").read_text()
    for old, new in [
        ("beta: torch.Tensor\n", "beta: torch.Tensor, state\n"),
        ("q.new_zeros(*q.shape[:2], k.shape[-1], v.shape[-1])", "state.to(wide)"),
        (".contiguous().to(dtype)", ".contiguous().to(dtype), state"),
        ("beta.bfloat16()]", "beta.bfloat16(), torch.randn(B, H, D, D)]"),
    ]:
        assert old in source
        source = source.replace(old, new)
    op, kernel = hawkeye.write("op.py", source), KERNELS / "gated_deltanet/sm_90.cu"
    verdict = hawkeye("eval", op, kernel, "--set", sizes, "--baseline", "none", "--json").json
    assert verdict.get("status") == "correct", verdict.get("reason", verdict)
    assert verdict["accuracy"][1]["norm_error"] < 5e-5
