"""An INT8 matrix product with a BF16 result."""

import torch
from torch import nn

M, N, K = 2048, 2048, 2048


class Model(nn.Module):
    def forward(self, a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return a.bfloat16() @ w.bfloat16().T


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(-127, 128, (rows, K), dtype=torch.int8) for rows in (M, N)]


def get_init_inputs() -> list[object]:
    return []
