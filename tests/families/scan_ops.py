"""Scans, as people spell them: as a masked product, by chunks, and step by step."""

import dataclasses

from op_text import Op

SIZES = "B, T, H, D = {}, {}, {}, {}"


def operands(shape="B, T, H, D", scale=1.0):
    return dict.fromkeys("qkv", f"draw({shape}, dtype=bf16, scale={scale})")


PARALLEL_RETENTION = """
    steps = torch.arange(q.shape[2], device=q.device)
    apart = steps[:, None] - steps
    decay = (gamma[:, None, None] ** apart.clamp(min=0)).masked_fill(apart < 0, 0)
    return ((q.float() @ k.float().mT * decay) @ v.float()).to(v.dtype)
    """

WITH_FEATURES = """
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    scores = (F.elu(q) + 1) @ F.relu(k).mT / 8
    return (scores.tril() @ v).transpose(1, 2).contiguous()
    """

CHUNKED_BY_KEY = """
    dtype, steps = v.dtype, v.shape[1]
    g = F.logsigmoid(g.float()) / SOFTNESS
    q, k, v, g = (
        F.pad(x.float().transpose(1, 2), (0, 0, 0, -steps % 16)).unflatten(2, (-1, 16))
        for x in (q, k, v, g)
    )
    g, state, out = g.cumsum(-2), state.float(), []
    future = torch.ones(16, 16, 1, dtype=torch.bool, device=q.device).cumsum(0)
    future = future < future.transpose(0, 1)
    for c in range(q.shape[2]):
        qc, kc, vc, gc = (x[:, :, c] for x in (q, k, v, g))
        decay = (gc[:, :, :, None] - gc[:, :, None]).masked_fill(future, -torch.inf).exp()
        scores = (qc[:, :, :, None] * kc[:, :, None] * decay).sum(-1)
        out.append((qc * gc.exp()) @ state + scores @ vc)
        last = gc[:, :, -1:]
        state = last.mT.exp() * state + (kc * (last - gc).exp()).mT @ vc
    return (torch.cat(out, 2)[:, :, :steps] * D**-0.5).transpose(1, 2).to(dtype), state.to(dtype)
    """

STEP_BY_STEP = """
    q, k = (F.normalize(x.float(), dim=-1).to(v.dtype).float() for x in (q, k))
    decay, beta = torch.exp(-rate.exp() * F.softplus(a.float())), b.float().sigmoid()
    state, out = q.new_zeros(B, H, D, D), []
    for t in range(q.shape[1]):
        state = state * decay[:, t, :, None, None]
        error = v[:, t].float() - torch.einsum("bhk,bhkv->bhv", k[:, t], state)
        state = state + k[:, t, ..., None] * (beta[:, t, :, None] * error)[:, :, None]
        out.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state))
    return (F.rms_norm(torch.stack(out, 1), (D,), eps=1e-5) * F.silu(gate.float())).to(v.dtype)
    """

RESUMED = """
    k, out = {keys}, []
    decay, beta = (a.float() + 6).sigmoid(), b.float().sigmoid()
    for t in range(q.shape[1]):
        state = state * decay[:, t, :, None, None]
        state = state + k[:, t, ..., None] * ({writes})[:, :, None]
        out.append(torch.einsum("bhk,bhkv->bhv", q[:, t].float(), state))
    return torch.stack(out, 1).to(v.dtype), state
    """
DELTA_WRITES = 'beta[:, t, :, None] * (v[:, t] - torch.einsum("bhk,bhkv->bhv", k[:, t], state))'

PROJECTED = """
    q, k, v = (F.linear(x, w).unflatten(-1, (H, D)).transpose(1, 2).float() for w in (q, k, v))
    logs = F.logsigmoid(F.linear(x, gates).float() + 3).cumsum(1).mT[..., None]
    past = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).tril()
    decay = (logs - logs.mT).masked_fill(~past, -torch.inf).exp()
    return ((q @ k.mT * decay) @ v).transpose(1, 2).flatten(2).to(x.dtype)
    """


def by_key(batch, steps, heads, size, softness, ranges=()):
    inputs = operands() | {
        "g": "draw(B, T, H, D, dtype=bf16)",
        "state": "draw(B, H, D, D, dtype=bf16)",
    }
    constants = SIZES.format(batch, steps, heads, size) + f"\nSOFTNESS = {softness}"
    return Op(inputs, CHUNKED_BY_KEY, "rows + scan + rows", constants, list(ranges))


def with_float32_state(op):
    forward = op.forward.replace("state.to(dtype)", "state")
    return dataclasses.replace(op, forward=forward, launches="rows + scan")


def resumed(keys, batch, steps, heads, size, is_delta=True):
    """It takes a state and returns the last, both in float32."""
    inputs = operands(scale=size**-0.5) | {"state": "draw(B, H, D, D)"}
    inputs |= dict.fromkeys("ab", "draw(B, T, H, dtype=bf16)")
    writes = DELTA_WRITES if is_delta else "v[:, t].float()"
    forward = RESUMED.format(keys=keys, writes=writes)
    return Op(inputs, forward, "scan", SIZES.format(batch, steps, heads, size))


SCAN_OPS = {
    "parallel_retention": Op(
        operands("B, H, T, D") | {"gamma": "1 - 2 ** (-5.0 - torch.arange(H))"},
        PARALLEL_RETENTION,
        "scan",
        SIZES.format(1, 150, 2, 64),
    ),
    "with_features": Op(operands(), WITH_FEATURES, "scan", "D, B, T, H = 128, 2, 128, 1"),
    "gated_linear_attention": by_key(1, 140, 2, 128, 16, ["T=1..300", "B=1..3"]),
    "gated_linear_attention_in_segments": by_key(1, 790, 1, 64, 400),
    "gated_linear_attention_that_forgets_at_once": by_key(1, 70, 1, 128, 0.2),
    "float32_state_by_key": with_float32_state(by_key(1, 530, 1, 64, 100)),
    "float32_state_that_forgets_at_once": with_float32_state(by_key(1, 70, 1, 128, 0.2)),
    "float32_state_of_retention": resumed("k.float() * D**-0.5", 1, 530, 1, 128, is_delta=False),
    "float32_state_with_a_feature": resumed("torch.tanh(9 * k.float()) / 12", 1, 150, 2, 128),
    "gated_delta_layer": Op(
        operands()
        | dict.fromkeys("ab", "draw(B, T, H, dtype=bf16)")
        | {"rate": "draw(H) - 3", "gate": "draw(B, T, H, D, dtype=bf16)"},
        STEP_BY_STEP,
        "rows + rows + scan + rows",
        SIZES.format(2, 400, 2, 64),
    ),
    "projected_retention": Op(
        {"x": "draw(B, T, 72, dtype=bf16)"}
        | operands("H * D, 72", 0.12)
        | {"gates": "draw(H, 72, dtype=bf16, scale=0.12)"},
        PROJECTED,
        "product + scan",
        SIZES.format(2, 90, 8, 64),
    ),
}
