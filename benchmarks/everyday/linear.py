"""nn.Linear on a 3-D input."""

import torch
from torch import nn

BATCH, TOKENS, WIDTH, OUT = 4, 2048, 4096, 4096


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, OUT, dtype=torch.bfloat16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.linear(x)
        return out


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH).bfloat16()]
