import torch
from factors import THREE

N = 4096


class Model(torch.nn.Module):
    def forward(self, x):
        return x * THREE + 1


def get_inputs():
    return [torch.randn(N)]
