"""An elementwise BF16 product, bound by memory."""

import torch
from torch import nn

ROWS, COLUMNS = 4096, 4096


class Model(nn.Module):
    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x * y


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(ROWS, COLUMNS).bfloat16() for _ in range(2)]


def get_init_inputs() -> list[object]:
    return []
