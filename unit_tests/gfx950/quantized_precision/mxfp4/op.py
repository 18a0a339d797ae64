"""An MXFP4 matrix product: e2m1 pairs, low nibble first, and an e8m0 scale for each block."""

import torch
from torch import nn

M, N, K = 4096, 2048, 2048
BLOCK = 32


def decode(packed: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=packed.device)
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).long()
    blocks = torch.cat([sizes, -sizes])[codes].reshape(*scale.shape, BLOCK)
    return (blocks * torch.exp2(scale.float() - 127)[..., None]).flatten(1).bfloat16()


def operand(rows: int) -> list[torch.Tensor]:
    packed = torch.randint(0, 256, (rows, K // 2), dtype=torch.uint8)
    return [packed, torch.randint(120, 125, (rows, K // BLOCK), dtype=torch.uint8)]


class Model(nn.Module):
    def forward(
        self, a: torch.Tensor, a_scale: torch.Tensor, w: torch.Tensor, w_scale: torch.Tensor
    ) -> torch.Tensor:
        return decode(a, a_scale) @ decode(w, w_scale).T


def get_inputs() -> list[torch.Tensor]:
    return operand(M) + operand(N)


def get_init_inputs() -> list[object]:
    return []
