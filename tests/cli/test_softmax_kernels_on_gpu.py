"""The softmax and attention kernels on inputs that their ops never draw, on a Hopper GPU."""

import pytest
from conftest import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("arch", ["sm_80", "sm_90"])]


def assert_correct(hawkeye, op, arch, sizes, change):
    """`change` is a line of Python that alters the op's own `inputs`, a list."""
    folder = ROOT / "reference_kernels" / op
    source = (folder / "op.py").read_text().replace("def get_inputs(", "def usual_inputs(")
    source += (
        f"\n\ndef get_inputs():\n    inputs = usual_inputs()\n    {change}\n    return inputs\n"
    )
    arguments = ["--arch", arch, "--set", sizes, "--baseline", "none", "--json"]
    verdict = hawkeye(
        "eval", hawkeye.write("op.py", source), folder / f"{arch}.cu", *arguments
    ).json
    assert verdict["status"] == "correct", verdict["reason"]


@pytest.mark.parametrize("width", [1000, 50264, 262144])
def test_softmax_takes_whole_slices_of_minus_infinity(hawkeye, arch, width):
    change = "inputs[0][::2, : WIDTH * 3 // 4] = float('-inf')"
    assert_correct(hawkeye, "softmax_bf16", arch, f"ROWS=9,WIDTH={width}", change)


@pytest.mark.parametrize("scale", [4, 1e5])
def test_attention_follows_logits_far_above_the_diagonal_tile(hawkeye, arch, scale):
    change = f"inputs[0] *= {scale}; inputs[1] *= {scale}"
    assert_correct(hawkeye, "attention_causal", arch, "B=1,H=3,T=700", change)


GATES = {
    "strong decay": "inputs[3] *= 100",
    "either sign": "inputs[3] = torch.randn(B, T, H) - torch.linspace(-0.2, 1, H)",
    "decay that older gates undo": "inputs[3][:] = -0.5; inputs[3][:, 200:300] = 8.5",
    "an old key that outweighs its decay": (
        "inputs[3][:] = -0.1; inputs[0][..., 0] = 8; inputs[1][:, 5, :, 0] = 256"
    ),
}


@pytest.mark.parametrize("case", GATES)
def test_forgetting_attention_skips_only_what_has_decayed(hawkeye, arch, case):
    assert_correct(hawkeye, "forgetting_attention", arch, "B=1,H=3,T=2000", GATES[case])
