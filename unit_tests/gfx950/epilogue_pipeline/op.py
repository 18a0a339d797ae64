"""A linear layer with a ReLU and a short K, so that writing the output dominates."""

import torch
from torch import nn

M, N, K = 8192, 4096, 256


class Model(nn.Module):
    def forward(self, a: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return torch.relu(a @ w.T + bias)


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.randn(M, K).bfloat16(),
        (torch.randn(N, K) / K**0.5).bfloat16(),
        torch.randn(N).bfloat16(),
    ]


def get_init_inputs() -> list[object]:
    return []
