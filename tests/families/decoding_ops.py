"""Ops of a decoding step: products of few rows or of one input, and attention for few queries."""

from hopper_ops import ATTEND, PLACES, heads, values, weight
from op_text import Op


def projections(rows, ranges=()):
    inputs = {"x": values("T", 200), "q": weight(264, 200), "k": weight(72, 200)}
    inputs |= {"v": weight(77, 200), "b": values(264)}
    forward = "return F.linear(x, q, b), F.linear(x, k).float().relu(), F.linear(x, v)"
    return Op(inputs, forward, "product", f"T = {rows}", list(ranges))


def rotary_projections(steps, size, ranges=()):
    inputs = {"x": values(2, "T", 72), "b": values(3 * size)}
    inputs |= {"q": weight(3 * size, 72), "k": weight(2 * size, 72), "v": weight(2 * size, 72)}
    inputs |= {name: values(2, 1, "T", size) for name in ("cos", "sin")}
    forward = f"""
        q, k, v = F.linear(x, q, b), F.linear(x, k), F.linear(x, v)
        q, k = (each.unflatten(-1, (-1, {size})).transpose(1, 2) for each in (q, k))
        q, k = (each * cos + rotate_half(each) * sin for each in (q, k))
        return q.transpose(1, 2), k.transpose(1, 2), v
        """
    return Op(inputs, forward, "product", f"T = {steps}", list(ranges))


def normed(rows, width, norm, products, launches="product", ranges=()):
    inputs = {"x": values("T", width), "g": values(width)}
    inputs |= {"a": weight(136, width), "b": weight(136, width)}
    return Op(inputs, f"x = {norm}\nreturn {products}", launches, f"T = {rows}", list(ranges))


def into_caches(steps, launches):
    inputs = {"x": values(2, steps, 264), "g": values(264)}
    inputs |= {"q": weight(192, 264), "k": weight(128, 264), "v": weight(128, 264)}
    inputs |= {name: values(2, 1, steps, 64) for name in ("cos", "sin")}
    inputs |= {name: values(2, 2, steps + 20, 64) for name in ("keys", "cached")}
    forward = f"""
        x = F.rms_norm(x, g.shape, g, 1e-5)
        q, k, v = (F.linear(x, w).unflatten(-1, (-1, 64)).transpose(1, 2) for w in (q, k, v))
        q, k = (each * cos + rotate_half(each) * sin for each in (q, k))
        places = torch.arange({steps}, device=x.device) + length
        keys.index_copy_(2, places, k)
        cached[:, :, places] = v
        return q.transpose(1, 2)
        """
    return Op(inputs | {"length": "torch.tensor(13)"}, forward, launches)


RMS, GATED = "F.rms_norm(x, g.shape, g, 1e-5)", "F.silu(F.linear(x, a)) * F.linear(x, b)"

FEW_ROWS = {
    "one_step_into_caches": into_caches(1, "product"),
    "many_steps_into_caches": into_caches(150, "rows + product"),
    "norm_of_one_row": normed(1, 2056, RMS, GATED),
    "norm_of_eight_rows": normed(8, 504, "F.layer_norm(x, g.shape, g)", "F.linear(x, a)"),
    "softmax_of_any_rows": normed(3, 584, "(x * g).softmax(-1)", GATED, ranges=["T=1..6"]),
    "norm_that_is_added_too": normed(2, 136, RMS, "x + F.linear(x, a)", "rows + product"),
    "rotary_of_one_step": rotary_projections(1, 64),
    "rotary_of_wide_heads": rotary_projections(20, 128),
    "rotary_of_any_steps": rotary_projections(150, 32, ["T=1..200"]),
    "projections_of_one_row": projections(1),
    "projections_of_many_rows": projections(300),
    "tiles_of_96_rows": normed(170, 264, "x", GATED),
    "tiles_of_192_rows": normed(370, 264, "x", "F.linear(x, a[:128])"),
    "projections_of_any_rows": projections(140, ["T=1..400"]),
    "gated_mlp_of_few_rows": Op(
        {
            "x": values(3, 7, 136),
            "gate": weight(584, 136),
            "up": weight(584, 136),
            "down": weight(136, 584),
        },
        "return x + F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)",
        "product + product",
    ),
    "fp8_of_few_rows": Op(
        {
            "a": values(70, 1168, dtype="fp8"),
            "a_scale": "torch.rand(70, 1) + 0.5",
            "w": values(136, 1168, dtype="fp8"),
            "w_scale": "torch.rand(136, 1) / 16",
        },
        "return F.linear((a.float() * a_scale).to(bf16), (w.float() * w_scale).to(bf16))",
        "product",
    ),
    "weights_of_two_layouts": Op(
        {"x": values(5, 576, dtype="f16")}
        | {name: weight(576, 72, dtype="f16") for name in ("a", "b")}
        | {"c": weight(40, 576, dtype="f16")},
        "return x @ a, F.linear(x, c), x @ b",
        "product + product",
    ),
    "projection_that_reads_another": Op(
        {"x": values(4, 64), "a": weight(8, 64), "b": weight(72, 64), "c": weight(40, 64)},
        "return F.linear(x, a)[:, :1] * F.linear(x, b), F.linear(x, c)",
        "product + product",
    ),
}

FEW_QUERIES = {
    "cache_with_lengths": Op(
        heads(1, 300, 128, batch=3, count=8)
        | {"q": values(3, 8, 128), "lengths": "torch.tensor([300, 0, 37]).int()"},
        """
        filled = torch.arange(k.shape[2], device=k.device) < lengths[:, None, None, None]
        grouped = q.unflatten(1, (k.shape[1], -1))
        return F.scaled_dot_product_attention(grouped, k, v, filled).flatten(1, 2)
        """,
        "attention",
    ),
    "paged_cache": Op(
        {"q": values(3, 8, 1, 64), "k": values(20, 32, 2, 64), "v": values(20, 32, 2, 64)}
        | {"table": "torch.randperm(20)[:18].view(3, 6).int()"}
        | {"lengths": "torch.tensor([192, 0, 37]).int()"},
        """
        k, v = (cache[table].flatten(1, 2).transpose(1, 2) for cache in (k, v))
        filled = torch.arange(k.shape[2], device=k.device) < lengths[:, None, None, None]
        return F.scaled_dot_product_attention(q, k, v, filled, enable_gqa=True)
        """,
        "attention",
    ),
    "static_cache": Op(
        heads(1, 700, 64, count=8) | {"mask": "torch.rand(2, 1, 1, 700) > 0.3"},
        """
        k, v = (x[:, :, None].expand(2, 2, 4, 700, 64).reshape(2, 8, 700, 64) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).contiguous()
        """,
        "attention",
    ),
    "drafted_queries": Op(
        heads(5, 205, 80, "f16", count=10),
        PLACES + "mask = key <= query + 200\n" + ATTEND,
        "attention",
    ),
}

DECODING_OPS = FEW_ROWS | FEW_QUERIES
