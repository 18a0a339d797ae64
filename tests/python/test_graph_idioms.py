"""What was written out is recovered whole, and what only looks alike is not."""

import pytest
from traced import assert_means_the_op, graph_of, ops_of, write_op

GELU_TANH = "0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + {} * x.pow(3.0))))"
NORMALIZED = "(half.float() * torch.rsqrt(half.float().pow(2).mean(-1, keepdim=True) + 1e-3))"

WHOLE = {
    f"gain16 * {NORMALIZED}.to(half.dtype)": ["rms_norm"],
    f"({NORMALIZED} * gain16.float()).type_as(half)": ["rms_norm"],
    f"({NORMALIZED} * (1 + gain16.float())).type_as(half)": ["cast", "add", "rms_norm"],
    "x / torch.sqrt((x**2).sum(-1, keepdim=True) / D + 1e-3) * gain": ["rms_norm"],
    "(x - x.mean(-1, True)) / (x.var(-1, False, True) + 0.1).sqrt() * gain + shift": ["layer_norm"],
    GELU_TANH.format(0.044715): ["gelu_tanh"],
    "x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))": ["gelu"],
    "torch.sigmoid(x) * x": ["silu"],
    "(x + y) / (1 + torch.exp(-(x + y)))": ["add", "silu"],
    "(e := (x - x.amax(1, True)).exp()) / e.sum(1, True)": ["softmax"],
    "x @ w.T + bias": ["linear"],
    "torch.einsum('btd,nd->btn', x, w)": ["linear"],
    "x.float().contiguous().clone().detach() * 1 + 0": [],
    "x.exp() + x.exp()": ["exp", "add"],
    "(y.sin(), x.cos())[1]": ["cos"],
    "torch.ones(T, T, dtype=torch.bool).tril() & keep[0]": ["iota", "ge", "slice", "and"],
}

LOOKALIKES = {
    GELU_TANH.format(0.05): "gelu_tanh",
    "x * torch.sigmoid(1.702 * x)": "silu",
    "x * torch.sigmoid(y)": "silu",
    "x * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-3)": "rms_norm",
    "x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) / (D - 1) + 1e-3)": "rms_norm",
    "x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-3)": "rms_norm",
    "F.rms_norm(x - x.mean(1, True), (D,), eps=1e-3)": "layer_norm",
    "(e := (x - x.amax(1, True)).exp()) / e.sum(2, True)": "softmax",
}


@pytest.mark.parametrize("body", WHOLE)
def test_a_spelling_has_one_form(tmp_path, body):
    graph = graph_of(file := write_op(tmp_path, body))
    assert ops_of(graph) == WHOLE[body]
    assert_means_the_op(graph, file, {})


@pytest.mark.parametrize("body", LOOKALIKES)
def test_a_lookalike_stays_as_it_is(tmp_path, body):
    graph = graph_of(file := write_op(tmp_path, body))
    assert LOOKALIKES[body] not in ops_of(graph)
    assert_means_the_op(graph, file, {})


def test_a_product_of_flattened_rows_keeps_its_axes(tmp_path):
    file = write_op(tmp_path, "torch.addmm(bias, x.view(-1, D), wt).view(B, T, N)")
    graph = graph_of(file, ranges=["T=1..64", "B=1..8"])
    assert [node["shape"] for node in graph if node["op"] in ("matmul", "add")] == [
        ["B", "T", 10]
    ] * 2
    assert_means_the_op(graph, file, {"T": 14, "B": 2})


def test_a_product_that_is_used_twice_is_computed_once(tmp_path):
    graph = graph_of(write_op(tmp_path, "(product := F.linear(x, w)), product + bias"))
    assert ops_of(graph) == ["linear", "add"]
