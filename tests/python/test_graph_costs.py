"""The work and the traffic that the roofline counts, and whether the inputs are logits."""

import pytest
import torch
from traced import problems_of, trace, write_op

from oracle.inspection import describe, trace_of

B, T, D, N, H = 3, 1024, 8, 10, 6
PAIRS = 2 * B * H * T * T * D  # The FLOPs of one of attention's two products.
TILES = T // 64
CAUSAL = (TILES + 1) / (2 * TILES)


@torch.no_grad()
def signature(tmp_path, body, sizes=f"T={T}"):
    problems = problems_of(write_op(tmp_path, body), sets=[sizes])
    return describe(problems, trace_of(problems))["shapes"][0]


@pytest.mark.parametrize(
    ("body", "flops"),
    [
        ("F.linear(x, w) + F.linear(x, w), y @ wt", 2 * 2 * B * T * D * N),
        ("sdpa(q, gk, gv, enable_gqa=True)", 2 * PAIRS),
        ("sdpa(q, k, v, is_causal=True)", 2 * PAIRS * CAUSAL),
        ("sdpa(q, k, v, (t >= s) & keep[:, None, None])", 2 * PAIRS * CAUSAL),
        ("sdpa(q, k, v, (t >= s) & (t - s < window))", 2 * PAIRS * (2 * TILES - 1) / TILES**2),
        ("sdpa(q, k, v, t // 256 == s // 256)", 2 * PAIRS / 4),
        ("(q @ k.mT * 0.5).tril() @ v", 2 * PAIRS * CAUSAL),
        ("(p := q @ k.mT).tril() @ v, p", PAIRS + PAIRS * CAUSAL),
        ("(p := (q @ k.mT).masked_fill(s > t, -inf).softmax(-1)) @ v, p", 2 * PAIRS * CAUSAL),
        ("(q @ k.mT).tril().softmax(-1) @ v", 2 * PAIRS),
        ("F.conv2d(image, w[..., None, None])", 2 * B * T * 5 * D * N),
        ("x @ wt * x.max().item()", 2 * B * T * D * N),
    ],
)
def test_only_the_products_that_are_needed_count(tmp_path, body, flops):
    assert signature(tmp_path, body)["flops"] == {"float32": flops}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x * gain + x", 2 * B * 11 * D + D),
        ("(y, x + 1)[1]", 2 * B * 11 * D),
        ("F.embedding(ids, w)", 2 * B * 11 + 2 * B * 11 * D),
        ("x[:, -1].exp()", 2 * B * D),
        ("x.softmax(1)[:, -1]", B * 11 * D + B * D),
        ("x.mul_(2)\nNone", 2 * B * 11 * D),
        ("x[:, 4] = gain\nNone", D + B * D),
        ("x[:, 4, :2] = gain[:2]\nx.sum()", 2 + B * 2 + B * 11 * D + 1),
    ],
)
def test_only_the_bytes_that_are_needed_count(tmp_path, body, words):
    assert signature(tmp_path, body, "N=5000")["bytes"] == 4 * words


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("(x / 2).masked_fill(keep[..., None], -inf).softmax(-1)", True),
        ("y.tanh(), F.cross_entropy(rows, labels[0])", True),
        ("(x @ wt).softmax(-1)", False),
        ("x.abs().amax(-1)", False),
    ],
)
def test_inputs_are_logits_if_a_softmax_takes_them(tmp_path, body, expected):
    file = write_op(tmp_path, body)
    assert trace(file).takes_logits(problems_of(file)[0]) == expected
