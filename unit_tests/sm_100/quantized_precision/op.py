"""An FP8 (e4m3) matrix product with a BF16 result."""

import torch
from torch import nn

M, N, K = 2048, 2048, 4096


class Model(nn.Module):
    def forward(self, a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return a.bfloat16() @ w.bfloat16().T


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, K).to(torch.float8_e4m3fn) for rows in (M, N)]


def get_init_inputs() -> list[object]:
    return []
