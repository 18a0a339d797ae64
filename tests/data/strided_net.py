"""Sizes that depend on three constants in several ways, and a result in nested containers."""

from dataclasses import dataclass

import torch
from torch import nn

BATCH, CHANNELS, SIDE, SCALE = 2, 4, 17, 1.0


@dataclass
class Result:
    features: torch.Tensor
    rest: tuple


class Model(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(channels, 2 * channels, 3, stride=2), nn.BatchNorm2d(2 * channels)
        )

    def forward(self, x, extra, floor=float("-inf")):
        features = (self.net(x) * SCALE + extra["bias"].sum()).clamp(min=floor)
        return Result(features, (x.flatten(0, 1).flatten(1).max(1), None))


def get_inputs():
    return [torch.rand(BATCH, CHANNELS, SIDE, SIDE), {"bias": torch.rand(BATCH + SIDE)}]


def get_init_inputs():
    return [CHANNELS]
