"""Embedding lookup followed by a short polynomial."""

import torch
from torch import nn

ROWS, WIDTH, LOOKUPS = 262144, 16, 8192
TERMS = 24


class Model(nn.Module):
    def forward(
        self, table: torch.Tensor, index: torch.Tensor, coefficients: torch.Tensor
    ) -> torch.Tensor:
        return (table[index][..., None] ** torch.arange(TERMS, device=table.device)) @ coefficients


def get_inputs() -> list[torch.Tensor]:
    table = torch.randn(ROWS, WIDTH).tanh()
    return [table, torch.randint(0, ROWS, (LOOKUPS,)), torch.randn(TERMS)]


def get_init_inputs() -> list[object]:
    return []
