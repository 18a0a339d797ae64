"""The guide to hooks: its examples verify, and the model is shown those of its chip."""

import pytest
from guide import EXAMPLES
from model_server import ModelServer, call
from op_text import Op


def verdict_on(hawkeye, family, arch, *flags):
    op, kernel = EXAMPLES[family]
    files = hawkeye.write("op.py", op), hawkeye.write("k.cpp" if arch == "cpu" else "k.cu", kernel)
    return hawkeye("eval", *files, "--arch", arch, "--baseline", "none", "--json", *flags).json


def test_the_rows_example_verifies_on_the_cpu(hawkeye):
    verdict = verdict_on(hawkeye, "rows", "cpu")
    assert verdict["status"] == "correct", verdict["reason"]


def test_the_model_gets_the_guide_and_starts_from_the_generated_kernel(hawkeye):
    op = hawkeye.write("op.py", Op({"x": "draw(8, 512)"}, "return x.tanh()").text())
    with ModelServer([call("read_header", name="rows/hooks.h")]) as server:
        hawkeye("optimize", op, "--arch", "cpu", "--baseline", "none", *server.flags(), expect=0)
    opening = server.requests[0].text
    assert "struct GatedNorm" in opening and "struct CappedWindow" not in opening
    assert "math::tanh(at.load(x" in opening
    assert "row.exponentials" in server.requests[1].last


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("family", "arch"),
    [(family, "sm_90") for family in EXAMPLES] + [(x, "sm_80") for x in EXAMPLES if x != "scan"],
)
def test_each_example_verifies_on_hopper(hawkeye, family, arch):
    verdict = verdict_on(hawkeye, family, arch)
    assert verdict["status"] == "correct", verdict["reason"]
