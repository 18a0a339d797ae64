"""Scans are found however they are spelt, and their kernels run on the emulator."""

import dataclasses

import pytest
from op_text import generate
from scan_ops import SCAN_OPS
from test_emulated_kernels import emulator as emulator
from test_generated_kernels import check

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

QUICK = "gated_linear_attention_that_forgets_at_once"


@pytest.mark.parametrize("names", [[QUICK], pytest.param(SCAN_OPS, marks=pytest.mark.slow)])
def test_generated_kernels_compute_their_ops(emulator, hawkeye, names):
    for name, kernel in generate(hawkeye, {n: SCAN_OPS[n] for n in names}, "sm_90").items():
        assert kernel["families"] == SCAN_OPS[name].launches, name
        check(emulator, hawkeye.folder / f"{name}.py", kernel["source"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "other"),
    [
        ("scores.tril()", "scores.tril().triu(-100)"),
        ("scores.tril()", "scores.tril(-1)"),
        ("scores.tril()", "scores.square().tril()"),
    ],
)
def test_what_is_nearly_a_scan_is_not_taken_for_one(hawkeye, right, other):
    op = SCAN_OPS["with_features"]
    op = dataclasses.replace(op, forward=op.forward.replace(right, other))
    (kernel,) = generate(hawkeye, {"nearly": op}, "sm_90").values()
    assert "product" in kernel["families"]
    assert "scan" not in kernel["families"]
