"""A linear layer with a bias, and GELU."""

import torch
from torch import nn

BATCH, TOKENS, WIDTH, OUT = 4, 2048, 2048, 8192


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, OUT, dtype=torch.bfloat16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(self.linear(x))


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH).bfloat16()]
