"""Llama's gate and up projections."""

import torch
from torch import nn

BATCH, TOKENS, WIDTH, HIDDEN = 2, 2048, 4096, 14336


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(WIDTH, HIDDEN, bias=False, dtype=torch.bfloat16)
        self.up_proj = nn.Linear(WIDTH, HIDDEN, bias=False, dtype=torch.bfloat16)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out: torch.Tensor = nn.functional.silu(self.gate_proj(x)) * self.up_proj(x)
        return out


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(BATCH, TOKENS, WIDTH).bfloat16()]
