"""Grouped-query attention over a sliding window."""

import torch
from torch import nn

BATCH, TOKENS, HEADS, KEY_HEADS, SIZE = 2, 4096, 32, 8, 128
WINDOW = 1024


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.window = WINDOW

    def forward(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        places = torch.arange(q.shape[2], device=q.device)
        distance = places[:, None] - places
        mask = (distance >= 0) & (distance < self.window)
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def get_inputs() -> list[torch.Tensor]:
    counts = (HEADS, KEY_HEADS, KEY_HEADS)
    return [torch.randn(BATCH, heads, TOKENS, SIZE).bfloat16() for heads in counts]
