"""Ops for the rows family: everyday ones, and one for each path of the matcher."""

from op_text import Op

ROWS_OPS = {
    "rms_norm_with_casts": Op(
        {"x": "draw(2, T, 576, dtype=bf16)", "weight": "draw(576, dtype=bf16)"},
        """
        h = x.float()
        h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5)
        return weight * h.to(x.dtype)
        """,
        "rows",
        "T = 33",
        ["T=1..70"],
    ),
    "layer_norm_far_from_zero": Op(
        {"x": "draw(6, 780)", "shift": "draw(1)"},
        "return F.layer_norm(x.clamp(-1.5, 2) + shift, (780,))",
        "rows",
    ),
    "add_layer_norm_of_any_width": Op(
        {"x": "draw(5, N)", "r": "draw(5, N)", "w": "draw(N)", "b": "draw(N)"},
        "total = x + r\nreturn F.layer_norm(total, w.shape, w, b), total",
        "rows",
        "N = 777",
        ["N=3..3000"],
    ),
    "qk_norm_with_rotation": Op(
        {
            "q": "draw(2, 9, 4, 64, dtype=bf16)",
            "k": "draw(2, 9, 2, 64, dtype=bf16)",
            "w": "draw(64, dtype=bf16)",
            "cos": "draw(9, 64, dtype=bf16)",
            "sin": "draw(9, 64, dtype=bf16)",
        },
        """
        q, k = (F.rms_norm(x, (64,), w, 1e-6).transpose(1, 2) for x in (q, k))
        return q * cos + rotate_half(q) * sin, k * cos + rotate_half(k) * sin
        """,
        "rows + rows",
    ),
    "partial_and_interleaved_rotation": Op(
        {"x": "draw(7, 3, 80, dtype=f16)", "angle": "draw(7, 1, 16)"},
        """
        even, odd, cos, sin = x[..., 0:32:2], x[..., 1:32:2], angle.cos(), angle.sin()
        turned = torch.stack((even * cos - odd * sin, even * sin + odd * cos), -1).flatten(-2)
        return torch.cat((turned.half(), x[..., 32:]), -1)
        """,
        "rows",
    ),
    "masked_softmax": Op(
        {"x": "draw(2, 3, 50, 50)", "keep": "torch.rand(2, 1, 1, 50) > 0.3"},
        """
        visible = torch.ones(50, 50, dtype=torch.bool, device=x.device).tril() & keep
        return (x * 0.125).masked_fill(~visible, -1e4).softmax(-1)
        """,
        "rows",
    ),
    "softmax_of_a_vocabulary": Op(
        {"x": "draw(3, 50264, dtype=bf16, scale=3)"}, "return x.log_softmax(-1)", "rows"
    ),
    "softmax_of_huge_products": Op(
        {"x": "draw(9, 200, scale=1e5)", "gain": "draw(200, scale=1e5)"},
        """
        logits = x * gain
        weights = (logits - logits.amax(-1, keepdim=True)).exp()
        return logits.softmax(-1), weights / weights.sum(-1, keepdim=True)
        """,
        "rows",
    ),
    "softmax_too_wide_to_hold": Op({"x": "draw(2, 300001)"}, "return x.softmax(-1)", "rows"),
    "cross_entropy": Op(
        {
            "x": "draw(37, 1000)",
            "labels": "torch.randint(1000, (37,)).masked_fill(torch.rand(37) < 0.2, -100)",
        },
        "return F.cross_entropy(x, labels)",
    ),
    "loss_over_everything": Op(
        {"x": "draw(300, 1024)", "y": "draw(300, 1024)"}, "return F.mse_loss(x, y)", "rows + rows"
    ),
    "triplet_loss": Op(
        dict.fromkeys(["anchor", "near", "far"], "draw(70, 520)"),
        "return F.triplet_margin_loss(anchor, near, far)",
        "rows + rows",
    ),
    "cosine_loss": Op(
        dict.fromkeys(["x", "y"], "draw(3, T, 256, dtype=bf16)"),
        """
        x, y = x.float(), y.float()
        return (1 - (x * y).sum(-1) / (x.norm(dim=-1) * y.norm(dim=-1)).clamp_min(1e-8)).mean()
        """,
        "rows + rows",
        "T = 21",
        ["T=1..40"],
    ),
    "group_norm": Op(
        {"x": "draw(2, 12, 5, 7)", "w": "draw(12)", "b": "draw(12)"},
        "return F.silu(F.group_norm(x, 3, w, b))",
        "rows",
    ),
    "halves_as_gate_and_value": Op(
        {"x": "draw(3, 11, 2 * 40008, dtype=f16)"},
        "gate, value = x.chunk(2, -1)\nreturn F.gelu(gate, approximate='tanh') * value",
        "rows",
    ),
    "quantized_rows": Op(
        {"x": "draw(21, 512)"},
        """
        scale = x.abs().amax(-1, keepdim=True) / 448
        return (x / scale).clamp(-448, 448).to(fp8), scale
        """,
        "rows",
    ),
    "packed_nibbles": Op(
        {"codes": "torch.randint(256, (9, 64), dtype=torch.uint8)", "scale": "draw(9, 4, 1)"},
        """
        values = torch.stack((codes & 15, codes >> 4), -1).view(9, 4, 32).to(torch.int8) - 8
        return (values * scale).flatten(1), (values.long() // 3) % 2 == 0
        """,
        "rows",
    ),
    "embedding_with_positions": Op(
        {"ids": "torch.randint(90, (2, 13))", "table": "draw(90, 48)", "places": "draw(20, 48)"},
        "return F.layer_norm(F.embedding(ids, table) + places[:13], (48,))",
        "rows",
    ),
    "optimizer_step": Op(
        {"p": "draw(33, 40)", "g": "draw(33, 40)", "m": "draw(33, 40)", "rate": "0.25"},
        "m.lerp_(g, 0.1)\np.sub_(m * rate)\nreturn p * g",
        "rows",
    ),
    "norm_into_pages": Op(
        {"k": "draw(5, 3, 24)", "pages": "draw(7, 3, 4, 24)"}
        | {"page": "torch.randperm(7)[:5] - 7", "slot": "torch.randint(4, (5,))"},
        "pages[page, :, slot] = F.rms_norm(k, (24,), eps=1e-5)\nreturn pages.sum(-1)",
        "rows + rows",
    ),
    "update_from_other_places": Op(
        {"x": "draw(40, 40)", "y": "draw(40, 40)"},
        "old = x.clone()\nx.copy_(old.t() + y)\ny.copy_(old)\nreturn old.sum(-1)",
    ),
    "reductions_of_two_widths": Op(
        {"x": "draw(6, 10, 24)"}, "return x / x.abs().amax(-1, keepdim=True).sum(1, keepdim=True)"
    ),
    "awkward_views": Op(
        {"x": "draw(T, 6, 10)", "y": "draw(10, T + 1)"},
        """
        mixed = x[:, 1:, ::3].reshape(T, 2, 10).transpose(0, 2) * y[:, None, 1:]
        return torch.cat((mixed, y[:, None, :].expand(-1, 2, -1)), -1), x
        """,
        "rows + rows",
        "T = 7",
        ["T=2..19"],
    ),
    "every_function": Op(
        {"x": "draw(16, 67, scale=2)"},
        """
        size = x.abs()
        plain = [x.exp(), x.exp2(), x.expm1(), x.sin(), x.cos(), x.tanh(), x.erf(), x.sigmoid()]
        plain += [F.gelu(x), F.silu(x), F.softplus(x), F.mish(x), F.elu(x), x.sign(), x**3]
        plain += [size.log(), size.log1p(), size.sqrt(), (size + 1).rsqrt(), size**1.7]
        return plain + [x.floor(), x.ceil(), x.round(), x.trunc()]
        """,
    ),
    "names_that_are_not_identifiers": Op(
        {"int": "draw(4, 8)", "row": "draw(8)", "größe": "draw(4, 1)", "at": "draw(1)"},
        "return int * row + größe - at",
        "rows",
    ),
}
