import torch
from torch import nn

ROWS, WIDTH = 64, 1024


class Model(nn.Module):
    def forward(self, x):
        return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)


def get_inputs():
    return [torch.randn(ROWS, WIDTH).bfloat16()]
