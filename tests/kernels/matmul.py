import torch
from torch import nn

M, N, K = 32, 48, 512
DTYPE = torch.float32


class Model(nn.Module):
    def forward(self, a, w):
        scores = a @ w.T
        future = torch.ones(scores.shape, dtype=torch.bool, device=a.device).triu(8)
        return scores.masked_fill(future, float("-inf"))


def get_inputs():
    return [torch.rand(M, K).to(DTYPE), torch.rand(N, K).to(DTYPE)]
