"""Attention, however it is written, is one node with a plain mask."""

import pytest
import torch
from traced import assert_means_the_op, graph_of, only, ops_of, write_op

from oracle.precise import run_precisely
from oracle.problem import CPU, Problem
from oracle.request import OpRequest

PRELUDE = """
def repeat_kv(h):
    return h[:, :, None].expand(B, 2, H // 2, T, D).reshape(B, H, T, D)
"""
SCORES = "(q @ k.mT / math.sqrt(D))"
LOWEST = "torch.finfo(torch.float32).min"

# What the attention has besides queries, keys and values.
FORMS = {
    "sdpa(q, k, v, scale=0.3)": "",
    "sdpa(x, y, unit, is_causal=True)": "causal",
    "sdpa(q, gk, gv, is_causal=True, enable_gqa=True)": "causal grouped",
    "sdpa(q, repeat_kv(gk), repeat_kv(gv))": "grouped",
    "sdpa(q, gk.repeat_interleave(3, 1), gv.repeat_interleave(3, 1))": "grouped",
    """
        repeated = [h.transpose(1, 2).repeat_interleave(3, 2) for h in (gk, gv)]
        sdpa(q, *(h.transpose(1, 2) for h in repeated))
    """: "grouped",
    "sdpa(q, gk.repeat(1, 3, 1, 1), gv.repeat(1, 3, 1, 1))": "",
    "sdpa(q, x[:, None], y[:, None])": "grouped",
    "sdpa(q, k, v, torch.ones(T, T, dtype=torch.bool).tril())": "causal",
    "sdpa(q, k, v, torch.full((T, T), -inf).triu(1)[None, None])": "causal",
    "sdpa(q, k, v, (t >= s) & (t - s < window))": "causal mask",
    "sdpa(q, k, v, (t >= s) & keep[:, None, None])": "causal mask",
    "sdpa(q, k, v, t > s)": "mask",
    "sdpa(q, long_k, long_v, torch.ones(T, T + 7).tril(7).bool())": "mask",
    "sdpa(q, long_k, long_v, is_causal=True)": "causal",
    "sdpa(q, k, v, pairs)": "score",
    "sdpa(q, k, v, pairs.masked_fill(s > t, -inf))": "causal score",
    "sdpa(q, k, v, (labels[:, None] == labels[..., None])[:, None])": "mask",
    "sdpa(q16.float(), k16.float(), v16.float()).bfloat16()": "",
    f"{SCORES}.softmax(-1) @ v": "",
    "((q * 0.2) @ k.transpose(2, 3)).softmax(-1) @ v": "",
    "(x @ y.mT).softmax(-1).bmm(unit)": "",
    "(x[0] @ y[0].T).softmax(-1) @ rows": "",
    "(q16 @ k16.mT * 0.3).softmax(-1, dtype=torch.float32).to(q16.dtype) @ v16": "",
    "(q @ repeat_kv(gk).transpose(2, 3)).softmax(-1) @ repeat_kv(gv)": "grouped",
    f"""
        triangle = torch.ones(T, T).tril().view(1, 1, T, T)
        {SCORES}.masked_fill(triangle == 0, -inf).softmax(-1) @ v
    """: "causal",
    f"{SCORES}.masked_fill(~keep[:, None, None], -inf).softmax(-1) @ v": "mask",
    f"{SCORES}.masked_fill(s >= t, -inf).softmax(-1) @ v": "mask",
    f"({SCORES} + torch.where(t >= s, 0, -inf)).softmax(-1) @ v": "causal",
    f"({SCORES} + torch.full((T, T), {LOWEST}) * (s > t)).softmax(-1) @ v": "causal",
    f"{SCORES}.masked_fill((t - s).abs() > 2, -1e9).softmax(-1) @ v": "mask",
    # A row of these may hide every key, and then weighs them all alike.
    f"{SCORES}.masked_fill(s >= t, -1e9).softmax(-1) @ v": "score",
    f"({SCORES} + (1 - keep[:, None, None].float()) * -1e9).softmax(-1) @ v": "score",
    f"(({SCORES} / 5).tanh() * 5).masked_fill(s > t, -inf).softmax(-1) @ v": "causal score",
    f"({SCORES} + per_head[:, None, None] * (s - t)).softmax(-1) @ v": "score",
    """
        logits = torch.einsum("bhtd,bhsd->bhts", q, k) * 0.3
        torch.einsum("bhts,bhsd->bthd", logits.softmax(-1), v)
    """: "",
    """
        logits = torch.einsum("bgrtd,bgsd->bgrts", q.view(B, 2, 3, T, D), gk).where(t >= s, -inf)
        torch.einsum("bgrts,bgsd->bgrtd", logits.softmax(-1), gv).flatten(1, 2)
    """: "causal grouped",
    """
        logits = torch.bmm(q.flatten(0, 1), k.flatten(0, 1).mT).view(B, H, T, T) + pairs
        torch.bmm(logits.view(-1, T, T).softmax(-1), v.flatten(0, 1))
    """: "score",
    f"""
        column = per_head.reshape(1, -1, 1, 1).expand(B, -1, T, -1)
        logits = torch.cat([{SCORES}.masked_fill(s > t, -inf), column], -1)
        (logits - logits.max(-1, keepdim=True).values).softmax(-1)[..., :-1] @ v
    """: "causal sinks",
}


def features(graph):
    node = only(graph, "attention")
    query, key = (graph[i]["shape"] for i in node["inputs"][:2])
    found = node["attributes"]["roles"][3:] + ["causal"] * node["attributes"]["causal"]
    return " ".join(sorted(found + ["grouped"] * (key[1] != query[1])))


@pytest.mark.parametrize("body", FORMS, ids=lambda body: " ".join(body.split()))
def test_attention_is_one_node(tmp_path, body):
    file = write_op(tmp_path, body, PRELUDE)
    graph = graph_of(file, ranges=["T=1..300"])
    assert features(graph) == FORMS[body]
    if not {"mask", "score"} & set(FORMS[body].split()):
        assert [op for op in ops_of(graph) if op != "slice"] == ["attention"]
    for length in (1, 14):
        assert_means_the_op(graph, file, {"T": length})


def test_a_mask_is_comparisons_of_indices_and_loaded_values(tmp_path):
    body = f"""
        band = torch.ones(T, T).tril().triu(-3)[None, None] * keep[:, None, None].float()
        {SCORES}.masked_fill(band == 0, -inf).softmax(-1) @ v
    """
    graph = graph_of(file := write_op(tmp_path, body))
    assert features(graph) == "causal mask"
    assert sorted(ops_of(graph)) == ["add", "and", "attention", "iota", "le"]
    assert_means_the_op(graph, file, {})


def test_flex_attention_keeps_its_hooks(tmp_path):
    prelude = "from torch.nn.attention.flex_attention import create_block_mask, flex_attention"
    body = """
        shown = lambda b, h, i, j: (i >= j) & keep[b, j]
        blocks = create_block_mask(shown, B, None, T, T, device=q.device)
        slanted = lambda score, b, h, i, j: score + per_head[h] * (j - i)
        flex_attention(q, gk, gv, slanted, blocks, enable_gqa=True)
    """
    graph = graph_of(file := write_op(tmp_path, body, prelude))
    assert features(graph) == "causal grouped mask score"
    assert "gather" not in ops_of(graph)
    assert_means_the_op(graph, file, {})
    # Outside a trace, PyTorch's own code runs.
    problem = Problem(OpRequest(str(file)), {}, CPU)
    inputs = problem.draw()
    with torch.no_grad():
        torch.testing.assert_close(
            problem.run(inputs)[0], run_precisely(problem, inputs)[0].float()
        )


@pytest.mark.parametrize(
    "body",
    [
        f"(p := {SCORES}.softmax(-1)) @ v, p",
        f"(p := {SCORES}).softmax(-1) @ v, p.sum()",
        f"{SCORES}.softmax(-2) @ v",
        f"{SCORES}.mT.softmax(-1) @ v",
        f"({SCORES} + v @ k.mT).softmax(-1) @ v",
        f"({SCORES}.softmax(-1) * pairs) @ v",
    ],
)
def test_what_is_no_attention_stays_in_pieces(tmp_path, body):
    graph = graph_of(file := write_op(tmp_path, body))
    assert "attention" not in ops_of(graph)
    assert_means_the_op(graph, file, {})
