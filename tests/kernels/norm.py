import torch
from torch import nn

ROWS, WIDTH = 64, 256


class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-6)

    def forward(self, x):
        return self.norm(torch.relu(x))


def get_inputs():
    return [30 * torch.rand(ROWS, WIDTH)]


def get_init_inputs():
    return [WIDTH]
