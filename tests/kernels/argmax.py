import torch
from torch import nn


class Model(nn.Module):
    def forward(self, x):
        return x.argmax(dim=1)


def get_inputs():
    # So few values that most rows have several largest.
    return [torch.randint(0, 40, (300, 200)).float()]
