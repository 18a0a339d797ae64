"""Causal linear attention from Flash Linear Attention (the `fla-core` package)."""

import torch
from fla.ops.linear_attn import chunk_linear_attn
from torch import nn


class ModelNew(nn.Module):
    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = chunk_linear_attn(q, k, v, normalize=False)[0]
        return out
