"""`hawkeye inspect` shows the graph, or says what its lack costs."""

from conftest import ROOT


def test_inspect_prints_the_graph_with_its_sizes(hawkeye):
    op = ROOT / "reference_kernels/swiglu_bf16/op.py"
    printed = hawkeye("inspect", op, "--range", "TOKENS=1..4096", expect=0).stdout
    assert "%4 = linear(%1, %2): bfloat16[TOKENS,8192]  # gate op.py:" in printed


def test_an_op_without_a_graph_still_opens(hawkeye):
    op = hawkeye.write(
        "op.py",
        "import torch\n"
        "def scaled(x): return x / x.max().item()\n"
        "def get_inputs(): return [torch.rand(64, 8)]\n",
    )
    info = hawkeye("inspect", f"{op}:scaled", "--json", expect=0).json
    assert info["graph"] is None
    assert info["untraced"] == "it reads a tensor's value at op.py:2"
    assert any("no kernel is generated" in warning for warning in info["warnings"])
    assert info["bytes"] == 2 * 64 * 8 * 4
