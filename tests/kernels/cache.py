import torch
from torch import nn


class Model(nn.Module):
    def forward(self, cache, row, position):
        cache[position] = row
        return {"total": cache.sum()}


def get_inputs():
    return [torch.randn(64, 128), torch.randn(128), 5]
