"""Scans are found however they are spelt, and their kernels run on the emulator."""

import dataclasses
import re

import pytest
from op_text import generate, shortcomings
from scan_ops import SCAN_OPS, resumed
from test_emulated_kernels import emulator as emulator
from test_generated_kernels import check

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

QUICK = "gated_linear_attention_that_forgets_at_once"


def test_a_generated_kernel_computes_its_op(emulator, hawkeye):
    (kernel,) = generate(hawkeye, {"op": SCAN_OPS[QUICK]}, "sm_90").values()
    assert kernel["families"] == SCAN_OPS[QUICK].launches
    check(emulator, hawkeye.folder / "op.py", kernel["source"])


@pytest.mark.slow
@pytest.mark.parametrize("name", SCAN_OPS)
def test_they_verify(hawkeye, name):
    assert shortcomings(hawkeye, {name: SCAN_OPS[name]}, "sm_90", "--emulate") == {}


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


@pytest.mark.slow
def test_a_float32_state_is_found_again_only_where_the_limits_ask_for_it(hawkeye):
    op = hawkeye.write("op.py", SCAN_OPS["float32_state_that_forgets_at_once"].text())
    norm, element = ["--norm-tolerance", "0.0078"], ["--element-tolerance", "0.0625"]
    for run, flags in {"exact": [], "half": norm, "rounded": norm + element}.items():
        done = hawkeye("optimize", op, "--arch", "sm_90", "--compile-only", "--out", run, *flags)
        sources = [file.read_text() for file in (hawkeye.folder / run).rglob("*.cu")]
        assert sources, done.stderr
        assert any("with_exact_state" in source for source in sources) == (run != "rounded")
        assert "limits" not in done.stderr


@pytest.mark.slow
def test_a_state_of_float32_keys_passes_with_the_limits_that_the_warning_names(hawkeye):
    op = resumed("F.normalize(k.float(), dim=-1)", 1, 70, 1, 64, is_delta=False)
    flags = hawkeye.write("op.py", op.text()), "--arch", "sm_90", "--json"
    found = hawkeye("inspect", *flags).json
    limits = re.findall(r"--\w+-tolerance [\d.]*\d", " ".join(found["warnings"]))
    kernel = hawkeye.write("scan.cu", found["generated"]["source"])
    flags = flags[0], kernel, *flags[1:], "--emulate"
    assert hawkeye("eval", *flags).json["status"] == "wrong"
    assert hawkeye("eval", *flags, *" ".join(limits).split()).json["status"] == "emulated"
