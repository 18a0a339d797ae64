"""Squared ReLU in BF16, bound by memory."""

import torch
from torch import nn

ROWS, COLUMNS = 8192, 4096


class Model(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x).square()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(ROWS, COLUMNS).bfloat16()]


def get_init_inputs() -> list[object]:
    return []
