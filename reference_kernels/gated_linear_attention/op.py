"""Gated linear attention on [batch, time, head, dim] tensors, with a decay for each key:
S_t = diag(exp(g_t)) S_{t-1} + k_t v_t^T and o_t = S_t^T q_t / sqrt(D), a chunk at a time."""

import torch
from torch import nn

B, T, H, D = 4, 4096, 16, 128
CHUNK = 64


class Model(nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor
    ) -> torch.Tensor:
        dtype, steps = v.dtype, v.shape[1]
        wide = torch.promote_types(dtype, torch.float32)
        padding = (0, 0, 0, -steps % CHUNK)
        q, k, v, g = (
            nn.functional.pad(x.to(wide).transpose(1, 2), padding).unflatten(2, (-1, CHUNK))
            for x in (q, k, v, g)
        )
        q, g = q * q.shape[-1] ** -0.5, g.cumsum(-2)
        future = torch.ones(CHUNK, CHUNK, dtype=torch.bool, device=q.device).triu(1)[..., None]

        state = q.new_zeros(*q.shape[:2], k.shape[-1], v.shape[-1])
        out = []
        for qc, kc, vc, gc in zip(*(x.unbind(2) for x in (q, k, v, g)), strict=True):
            decay = (gc[:, :, :, None] - gc[:, :, None]).masked_fill(future, -torch.inf).exp()
            scores = ((decay * kc[:, :, None]) @ qc[..., None])[..., 0]
            out.append((qc * gc.exp()) @ state + scores @ vc)
            last = gc[:, :, -1:]
            state = last.mT.exp() * state + (kc * (last - gc).exp()).mT @ vc
        return torch.cat(out, dim=2)[:, :, :steps].transpose(1, 2).contiguous().to(dtype)


def get_inputs() -> list[torch.Tensor]:
    # Heads range from halving their state at each step to remembering the whole sequence.
    g = nn.functional.logsigmoid(torch.randn(B, T, H, D) + torch.linspace(0, 10, H)[:, None])
    return [*(torch.randn(B, T, H, D).bfloat16() for _ in range(3)), g.bfloat16()]


def get_init_inputs() -> list[object]:
    return []
