"""An op with all that an export must carry: weights, a constructor value, a scalar, an input that
it updates, a size that is no multiple of a constant, a structured result, and a helper module."""

from typing import NamedTuple

import torch
from ledger_helpers import weigh
from torch import nn

ROWS, WIDTH = 12, 8


class Result(NamedTuple):
    weighed: torch.Tensor
    more: dict


class Model(nn.Module):
    def __init__(self, width, shift=0.5):
        super().__init__()
        self.weights = nn.ParameterList([torch.randn(width)])
        self.shift = shift

    def forward(self, x, total, gain=1.0):
        total += x
        weighed = weigh(x, self.weights[0]) * gain + self.shift
        return Result(weighed, {"every_third": x[::3] * 2})


def get_inputs():
    return [torch.randn(ROWS, WIDTH), torch.randn(ROWS, WIDTH), 3.0]


def get_init_inputs():
    return [WIDTH]
