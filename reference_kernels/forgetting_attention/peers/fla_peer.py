"""Forgetting Attention from Flash Linear Attention (the `fla-core` package)."""

import torch
from fla.ops.forgetting_attn import parallel_forgetting_attn
from torch import nn


class ModelNew(nn.Module):
    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, g: torch.Tensor
    ) -> torch.Tensor:
        out: torch.Tensor = parallel_forgetting_attn(q, k, v, g)
        return out
