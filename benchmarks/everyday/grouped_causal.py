"""Grouped-query causal attention."""

import torch
from torch import nn

BATCH, TOKENS, HEADS, KEY_HEADS, SIZE = 2, 4096, 32, 8, 128


class Model(nn.Module):
    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def get_inputs() -> list[torch.Tensor]:
    counts = (HEADS, KEY_HEADS, KEY_HEADS)
    return [torch.randn(BATCH, heads, TOKENS, SIZE).bfloat16() for heads in counts]
