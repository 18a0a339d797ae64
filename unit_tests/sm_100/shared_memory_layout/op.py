"""Softmax over short rows, a thread for each, as they come out of tensor memory."""

import torch
from torch import nn

ROWS, COLUMNS = 65536, 128


class Model(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(x, dim=1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(ROWS, COLUMNS)]


def get_init_inputs() -> list[object]:
    return []
