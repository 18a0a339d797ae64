"""Gated linear attention from Flash Linear Attention (the `fla-core` package)."""

import torch
from fla.ops.gla import chunk_gla
from torch import nn


class ModelNew(nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor
    ) -> torch.Tensor:
        out: torch.Tensor = chunk_gla(q, k, v, g)[0]
        return out
