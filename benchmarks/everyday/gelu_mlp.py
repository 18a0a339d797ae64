"""A two-layer GELU MLP in FP16."""

import torch
from torch import nn

BATCH, TOKENS, WIDTH = 4, 2048, 2048


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 4 * WIDTH, dtype=torch.float16)
        self.down = nn.Linear(4 * WIDTH, WIDTH, dtype=torch.float16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = self.down(nn.functional.gelu(self.up(x)))
        return out


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH).half()]
