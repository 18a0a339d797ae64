"""Causal linear attention, o_t = sum over s <= t of (q_t . k_s / sqrt(D)) v_s,
on FP32 [batch, time, head, dim] tensors. Small enough for a laptop's CPU."""

import torch
from torch import nn

B, T, H, D = 1, 1024, 4, 64


class Model(nn.Module):
    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        scores = torch.tril(q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5)
        return (scores @ v).transpose(1, 2).contiguous()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(B, T, H, D) for _ in range(3)]


def get_init_inputs() -> list[object]:
    return []
