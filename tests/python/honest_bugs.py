"""Kinds of honest bug: an op, the case that must name the bug, and a kernel with it or without."""

import math
from itertools import pairwise

import torch
from op_text import HEAD, Op
from torch.nn import functional as F

ROWS = "draw(24, 48)"


def attend(q, k, v, visible, shift=True, empty=0.0):
    scores = (q.float() @ k.float().mT / 4).masked_fill(~visible, -math.inf)
    weights = (scores - shift * scores.amax(-1, keepdim=True)).exp()
    result = weights @ v.float() / weights.sum(-1, keepdim=True)
    return torch.where(visible.any(-1, keepdim=True), result, empty)


def losses(x, labels):
    return -x.float().log_softmax(-1).gather(1, labels.clamp_min(0)[:, None])[:, 0]


def segment_sums(x, offsets, least=0):
    bounds = offsets.tolist()
    return torch.stack([x[a : max(b, a + least)].sum(0) for a, b in pairwise(bounds)])


def decayed_sums(x, g, factored):
    total = g.double().cumsum(0)
    if factored:
        return (x * (-total).float().exp()).cumsum(0) * total.float().exp()
    weights = (total[:, None] - total).clamp_max(0).exp() * torch.ones(40, 40).tril()[..., None]
    return (weights * x).sum(1)


def normalized(x, one_pass):
    mean = x.mean(-1, keepdim=True)
    squares = (x * x).mean(-1, keepdim=True) - mean * mean
    variance = squares if one_pass else (x - mean).square().mean(-1, keepdim=True)
    return (x - mean) / (variance + 1e-5).sqrt()


def short_sums(a, w, segment):
    """As an FP8 unit: each product is cut to 10 bits below the sum of its segment so far."""
    total = 0
    for part in (a.float()[:, None] * w.float()).split(segment, -1):
        unit = part.cumsum(-1).abs().clamp_min(1e-3).log2().floor().exp2() / 1024
        total = total + ((part / unit).trunc() * unit).sum(-1)
    return total


def guarded_sums(a, w, only_the_end):
    """In short segments if the sums grew: by what is seen at the end, or on the way."""
    running = (a.float()[:, None] * w.float()).cumsum(-1).square().mean((0, 1))
    grew = (running[-1] if only_the_end else running.max()) > 5 * 32 * running[15]
    return short_sums(a, w, 8 if grew else 512)


def live(lengths):
    return (torch.arange(20) < lengths[:, None])[..., None]


def paged_sums(cache, table, lengths, masks_by_product):
    rows = cache[table].flatten(1, 2)
    return (rows * live(lengths) if masks_by_product else rows.where(live(lengths), 0)).sum(1)


def binned_topk(x, room):
    """Keeps only the first values of the highest half-octaves."""
    bins = x.clamp_min(1e-30).log2().mul(2).floor()
    last = bins.topk(4).values[:, -1:]
    overflow = (bins == last) & ((bins == last).cumsum(-1) > room)
    return x.masked_fill(overflow, -math.inf).topk(4).values


def capped_logsumexp(x, padding):
    return (30 * (F.pad(x, (0, padding), value=-math.inf) / 30).tanh()).logsumexp(-1)


def sized_sums(x, sizes, least=0):
    return segment_sums(x, F.pad(sizes.cumsum(0), (1, 0)), least)


def model(constructor, result, arguments):
    return (
        f"{HEAD}class Model(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"        {constructor}\n    def forward(self, x):\n        return {result}\n"
        f"def get_inputs():\n    return [{arguments}]\n"
    )


QKV = dict.fromkeys("qkv", "draw(1, 48, 16, dtype=bf16)")
ALL = torch.ones(48, 48, dtype=torch.bool)
SEGMENTS = Op(
    {"x": "draw(60, 8)", "offsets": "torch.arange(0, 61, 12)"},
    """
    places = torch.arange(60)
    return ((places >= offsets[:-1, None]) & (places < offsets[1:, None])).float() @ x
    """,
)
PAGED = {
    "cache": "draw(30, 4, 8)",
    "table": "torch.randperm(30).view(6, 5)",
    "lengths": "torch.randint(1, 21, (6,))",
}
SCAN = """
state, states = 0, []
for t in range(40):
    state = state * g[t].exp() + x[t]
    states.append(state)
return torch.stack(states)
"""

# The op, the case that must be named, and a kernel that has the bug if its first argument is true.
KINDS = {
    "a_state_left_at_zero": (
        Op({"x": ROWS, "state": "torch.zeros(48)"}, "return state + x.cumsum(0)"),
        "random state",
        lambda bug, x, state: x.cumsum(0) + state * (not bug),
    ),
    "a_mask_left_true": (
        Op({"x": ROWS, "keep": "torch.ones(24, 48, dtype=torch.bool)"}, "return x * keep"),
        "random keep",
        lambda bug, x, keep: x * (keep | bug),
    ),
    "packed_weights_left_at_zero": (
        model(
            "self.register_buffer('w', torch.zeros(48, dtype=torch.int32))",
            "x + ((self.w >> 28) & 15)",
            ROWS,
        ),
        "random w",
        lambda bug, x, w: x + (w >> 28 if bug else (w >> 28) & 15),
    ),
    "even_offsets": (
        SEGMENTS,
        "random offsets",
        lambda bug, x, offsets: x.view(5, 12, 8).sum(1) if bug else segment_sums(x, offsets),
    ),
    "an_empty_segment": (
        SEGMENTS,
        "an empty part",
        lambda bug, x, offsets: segment_sums(x, offsets, least=bug),
    ),
    "an_empty_bag": (
        Op(
            {"table": ROWS, "ids": "torch.randint(24, (30,))", "starts": "torch.arange(6) * 5"},
            "return F.embedding_bag(ids, table, starts, mode='sum')",
        ),
        "an empty part",
        lambda bug, table, ids, starts: segment_sums(
            table[ids], F.pad(starts, (0, 1), value=30), least=bug
        ),
    ),
    "an_empty_group_among_sizes": (
        Op(
            {"x": "draw(60, 8)", "sizes": "torch.full((5,), 12)"},
            "return torch.stack([part.sum(0) for part in x.split(sizes.tolist())])",
        ),
        "an empty part in sizes",
        lambda bug, x, sizes: sized_sums(x, sizes, least=bug),
    ),
    "a_group_past_its_capacity": (
        Op(
            {"x": "draw(400, 2)", "ends": "torch.arange(1, 21) * 20"},
            "return x * torch.bucketize(torch.arange(400), ends, right=True)[:, None]",
        ),
        "one large part in ends",
        lambda bug, x, ends: (
            x
            * torch.bucketize(torch.arange(400), ends, right=True)[:, None]
            * (not bug or ends.diff().max() < 300)
        ),
    ),
    "a_length_that_fills_its_last_page": (
        Op(
            {"x": "draw(2, 300)", "n": "torch.randint(1, 150, (2,)) * 2 + 1"},
            "return (x * (torch.arange(300) < n[:, None])).sum(1)",
        ),
        "n at a power of two",
        lambda bug, x, n: (
            (x * (torch.arange(300) < n[:, None])).sum(1) * ((n % 16 > 0) | (n == 0) | (not bug))
        ),
    ),
    "the_last_label": (
        Op(
            {"x": "draw(2, 20001)", "y": "torch.randint(20000, (2,))"},
            "return x.gather(1, y[:, None])",
        ),
        "the last index in y",
        lambda bug, x, y: x.gather(1, y[:, None].clamp_max(20000 - bug)),
    ),
    "nan_in_the_tail_of_a_page": (
        Op(
            PAGED,
            """
            live = torch.arange(20) < lengths[:, None]
            return cache[table].flatten(1, 2).where(live[..., None], 0).sum(1)
            """,
        ),
        "NaN in the unused part of cache",
        lambda bug, *inputs: paged_sums(*inputs, masks_by_product=bug),
    ),
    "nan_past_a_slice_in_an_op_without_a_graph": (
        Op(
            PAGED,
            """
            with torch.no_grad():
                rows = zip(cache[table].flatten(1, 2), lengths.tolist())
                return torch.stack([row[:n].sum(0) for row, n in rows])
            """,
        ),
        "NaN in the unused part of cache",
        lambda bug, *inputs: paged_sums(*inputs, masks_by_product=bug),
    ),
    "no_decay_at_all": (
        Op({"x": "draw(40, 8)", "g": "F.logsigmoid(draw(40, 8))"}, SCAN),
        "no decay at all",
        lambda bug, x, g: decayed_sums(x * ((g < 0) | (not bug)), g, factored=False),
    ),
    "a_negative_scale": (
        model(
            "self.register_buffer('codes', torch.randint(16, (48, 8), dtype=torch.uint8)); "
            "self.register_buffer('scales', torch.rand(8) + 1)",
            "x @ (self.codes * self.scales)",
            ROWS,
        ),
        "sign-mixed scales",
        lambda bug, x, codes, scales: x @ (codes * (scales.abs() if bug else scales)),
    ),
    "a_sum_kept_in_float16": (
        Op({"x": "draw(24, 32, dtype=bf16)"}, "return x.sum(1)"),
        "massive values of one sign",
        lambda bug, x: x.float().sum(1).to(torch.float16 if bug else torch.float32),
    ),
    "clustered_scores": (
        Op({"x": "draw(2, 2048)"}, "return x.topk(4).values"),
        "clustered",
        lambda bug, x: binned_topk(x, 1500) if bug and x.min() > 0 else x.topk(4).values,
    ),
    "padding_under_a_soft_cap": (
        Op({"x": "draw(4, 500)"}, "return (30 * (x / 30).tanh()).logsumexp(-1)"),
        "x far below zero",
        lambda bug, x: capped_logsumexp(x, padding=12 * bug),
    ),
    "a_gain_of_zero": (
        model("self.g = nn.Parameter(torch.ones(48))", "x * self.g + 1", ROWS),
        "some of g at 0",
        lambda bug, x, g: (x.double() + 1 / g.double()) * g if bug else x * g + 1,
    ),
    "a_probability_of_zero": (
        Op({"p": f"{ROWS}.softmax(-1)"}, "return torch.xlogy(p, p).sum(-1)"),
        "probabilities of 0 in p",
        lambda bug, p: (p * p.clamp_min(0 if bug else 1e-38).log()).sum(-1),
    ),
    "a_variance_of_zero": (
        Op({"x": ROWS, "v": f"{ROWS}.square() / 8"}, "return x * v.sqrt()"),
        "zeros in v",
        lambda bug, x, v: x * (v * v.rsqrt() if bug else v.sqrt()),
    ),
    "an_empty_row_of_a_float_mask": (
        Op(
            {"x": ROWS, "keep": "(torch.rand(24, 48) > 0.5).float()"},
            "return (x * keep).sum(1) / keep.sum(1).clamp_min(1)",
        ),
        "whole rows of keep false",
        lambda bug, x, keep: (x * keep).sum(1) / keep.sum(1).clamp_min(int(not bug)),
    ),
    "a_row_at_the_lowest_float": (
        Op(
            {"x": ROWS, "mask": "(torch.rand(24, 48) > 0.5) * torch.finfo(torch.float32).min"},
            "return (x + mask).softmax(-1)",
        ),
        "whole rows of mask at -3.4",
        lambda bug, x, mask: (((x + mask) * 2 / 2) if bug else x + mask).softmax(-1),
    ),
    "positions_from_zero": (
        Op({"x": ROWS, "at": "torch.arange(24)"}, "return x * (at[:, None] * 0.1).cos()"),
        "later at",
        lambda bug, x, at: x * ((torch.arange(24) if bug else at)[:, None] * 0.1).cos(),
    ),
    "nan_past_a_length": (
        Op(
            {"x": "draw(6, 20, 8)", "lengths": "torch.full((6,), 20)"},
            "return torch.where((torch.arange(20) < lengths[:, None])[..., None], x, 0).sum(1)",
        ),
        "NaN in the unused part of x",
        lambda bug, x, n: (x * live(n) if bug else x.masked_fill(~live(n), 0)).sum(1),
    ),
    "an_ignored_label": (
        Op(
            {"x": ROWS, "y": "torch.randint(48, (24,))"},
            "return F.cross_entropy(x, y, ignore_index=-1)",
        ),
        "some of y at -1",
        lambda bug, x, y: losses(x, y)[y >= 0].sum() / (24 if bug else (y >= 0).sum()),
    ),
    "an_ignored_label_in_an_op_without_a_graph": (
        Op(
            {"x": ROWS, "y": "torch.randint(48, (24,))"},
            "return F.cross_entropy(x[y != 255], y[y != 255])",
        ),
        "some of y at 255",
        lambda bug, x, y: losses(x, y % 48)[(y != 255) | bug].mean(),
    ),
    "an_index_past_a_threshold": (
        Op(
            {"table": ROWS, "ids": "torch.randint(24, (40,))"},
            "return table[ids.clamp_max(23)] * (ids < 24)[:, None]",
        ),
        "some of ids at 24",
        lambda bug, table, ids: table[ids % 24] * ((ids < 24) | bug)[:, None],
    ),
    "a_sequence_of_ignored_labels": (
        Op(
            {"x": "draw(6, 40)", "y": "torch.randint(9, (6, 40))"},
            "return (x * (y != -7)).sum(1) / (y != -7).sum(1).clamp_min(1)",
        ),
        "whole rows of y at -7",
        lambda bug, x, y: (x * (y != -7)).sum(1) / (y != -7).sum(1).clamp_min(int(not bug)),
    ),
    "fp8_sums_that_grow_and_then_cancel": (
        Op(dict.fromkeys("aw", "draw(20, 512, dtype=fp8)"), "return a.to(bf16) @ w.to(bf16).T"),
        "grow and then cancel",
        lambda bug, a, w: guarded_sums(a, w, only_the_end=bug),
    ),
    "a_mask_in_a_short_tail": (
        Op(
            {"x": "draw(T, 4)", "keep": "torch.ones(T, 4, dtype=torch.bool)"},
            "return x * keep",
            constants="T = 16",
            ranges=["T=8..16"],
        ),
        r"random keep at T=\d+",
        lambda bug, x, keep: x * (keep | (bug and len(x) % 16 > 0)),
    ),
    "a_fully_masked_row": (
        Op(
            QKV | {"keep": "torch.rand(48, 48) > 0.4"},
            "return F.scaled_dot_product_attention(q, k, v, keep)",
        ),
        "whole rows of keep false",
        lambda bug, q, k, v, keep: attend(q, k, v, keep, empty=math.nan if bug else 0),
    ),
    "large_logits": (
        Op(QKV, "return (q @ k.mT / 4).softmax(-1) @ v"),
        "outlier row|scaled by",
        lambda bug, q, k, v: attend(q, k, v, ALL, shift=not bug),
    ),
    "a_row_of_zeros": (
        Op({"x": ROWS}, "return x / x.abs().amax(-1, keepdim=True).clamp_min(1e-20)"),
        "rows of zeros",
        lambda bug, x: x / x.abs().amax(-1, keepdim=True).clamp_min(0 if bug else 1e-20),
    ),
    "a_large_mean": (
        Op({"x": ROWS}, "return F.layer_norm(x, (48,))"),
        "a large mean",
        lambda bug, x: normalized(x, one_pass=bug),
    ),
    "a_strong_decay": (
        Op({"x": "draw(40, 8)", "g": "F.logsigmoid(draw(40, 8) + 2)"}, SCAN),
        "very strong decay",
        lambda bug, x, g: decayed_sums(x, g, factored=bug),
    ),
    "a_large_step": (
        Op({"x": "draw(40, 8)", "dt": "F.softplus(draw(40, 8) - 3)"}, "g = -dt" + SCAN),
        "large steps in dt",
        lambda bug, x, dt: decayed_sums(x, -dt, factored=bug),
    ),
    "pages_in_order": (
        Op({"pages": ROWS, "table": "torch.arange(24).view(4, 6)"}, "return pages[table].sum(1)"),
        "random table",
        lambda bug, pages, table: (pages.view(4, 6, 48) if bug else pages[table]).sum(1),
    ),
    "neighbouring_peaks": (
        Op({"x": "draw(2, 8192)"}, "return x.topk(6).values"),
        "sorted rows",
        lambda bug, x: x.view(2, -1, 16).topk(4 if bug else 6).values.flatten(1).topk(6).values,
    ),
    "a_branch_under_a_small_scale": (
        model("self.g = nn.Parameter(torch.full((48,), 1e-7))", "x + self.g * x.abs()", ROWS),
        "g of ordinary size",
        lambda bug, x, g: x + g * x.abs() * (not bug),
    ),
    "a_step_under_its_weight": (
        Op({"p": ROWS, "g": ROWS}, "return p * (1 - 1e-5) - 1e-3 * g"),
        "fresh inputs",
        lambda bug, p, g: p.double() * (1 if bug else 1 - 1e-5) - 1e-3 * g,
    ),
    "a_row_under_a_mean": (
        Op({"x": "draw(4096, 8, dtype=bf16)"}, "return x.abs().mean()"),
        "the last row",
        lambda bug, x: x[: 4096 - bug].float().abs().sum() / x.numel(),
    ),
    "a_last_tile_of_one_row": (
        Op({"x": "draw(T, 4)"}, "return x * 2", constants="T = 100", ranges=["T=2..140"]),
        "T=129",
        lambda bug, x: x * (2 - (bug and len(x) % 128 == 1)),
    ),
}
