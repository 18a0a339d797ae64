"""Outer product with a bias, ReLU and a scale per column."""

import torch
from torch import nn

ROWS, WIDTH = 512, 1024


class Model(nn.Module):
    def forward(
        self, a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, scale: torch.Tensor
    ) -> torch.Tensor:
        return torch.relu(a[:, None] * b + bias) * scale


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(ROWS), torch.randn(WIDTH), torch.randn(WIDTH), torch.randn(WIDTH)]


def get_init_inputs() -> list[object]:
    return []
