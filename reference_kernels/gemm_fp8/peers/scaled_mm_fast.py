"""The row-scaled FP8 product through torch._scaled_mm, with fast accumulation."""

import torch
from torch import nn


class ModelNew(nn.Module):
    def forward(
        self, a: torch.Tensor, a_scale: torch.Tensor, w: torch.Tensor, w_scale: torch.Tensor
    ) -> torch.Tensor:
        return torch._scaled_mm(
            a,
            w.T,
            a_scale[:, None],
            w_scale[None, :],
            out_dtype=torch.bfloat16,
            use_fast_accum=True,
        )
