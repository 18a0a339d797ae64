import torch

N = 4096


class Model(torch.nn.Module):
    def forward(self, x):
        return x * 3 + 1


def get_inputs():
    return [torch.randn(N)]
