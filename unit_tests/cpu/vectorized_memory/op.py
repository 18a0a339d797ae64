"""Running sum over time of a [batch, time, channel] tensor."""

import torch
from torch import nn

B, T, CHANNELS = 4, 64, 1024


class Model(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.cumsum(1)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(B, T, CHANNELS)]


def get_init_inputs() -> list[object]:
    return []
