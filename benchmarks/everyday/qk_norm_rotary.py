"""RMSNorm of each head of queries and keys, and then rotary embedding, as in Qwen3."""

import torch
from torch import nn

BATCH, TOKENS, HEADS, KEY_HEADS, SIZE = 4, 4096, 32, 8, 128


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q_norm = nn.RMSNorm(SIZE, eps=1e-6, dtype=torch.bfloat16)
        self.k_norm = nn.RMSNorm(SIZE, eps=1e-6, dtype=torch.bfloat16)

    def forward(
        self, q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        q, k = self.q_norm(q).transpose(1, 2), self.k_norm(k).transpose(1, 2)
        return rotate(q, cos, sin), rotate(k, cos, sin)


def get_inputs() -> list[torch.Tensor]:
    angles = torch.arange(TOKENS)[:, None] * 1e6 ** (-torch.arange(0, SIZE, 2) / SIZE).repeat(2)
    q, k = (torch.randn(BATCH, TOKENS, heads, SIZE) for heads in (HEADS, KEY_HEADS))
    return [x.bfloat16() for x in (q, k, angles.cos(), angles.sin())]
