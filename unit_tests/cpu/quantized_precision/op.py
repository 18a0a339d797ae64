"""Product of 8-bit activations and weights, with one FP32 scale per output channel."""

import torch
from torch import nn

M, N, K = 32, 128, 2048


class Model(nn.Module):
    def forward(self, a: torch.Tensor, w: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        return (a.to(scale.dtype) @ w.to(scale.dtype).T) * scale


def get_inputs() -> list[torch.Tensor]:
    a = torch.randint(0, 256, (M, K), dtype=torch.uint8)
    return [a, torch.randint(-127, 128, (N, K), dtype=torch.int8), torch.rand(N) / K]


def get_init_inputs() -> list[object]:
    return []
