import torch
from torch import nn

ROWS, WIDTH = 96, 2048


class Model(nn.Module):
    def forward(self, x):
        return torch.softmax(x, dim=-1)


def get_inputs():
    return [torch.rand(ROWS, WIDTH)]
