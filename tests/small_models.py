"""Models as small as the backend's tests can use, written as `transformers` writes them."""

import torch
import torch.nn.functional as F
from torch import nn


class Norm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x):
        wide = x.to(torch.float32)
        wide = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)
        return self.weight * wide.to(x.dtype)


class Gate(nn.Module):
    def __init__(self, width, inner=None):
        super().__init__()
        self.norm = Norm(width)
        self.gate, self.up = (nn.Linear(width, inner or width, bias=False) for _ in range(2))

    def forward(self, x):
        x = self.norm(x)
        return F.silu(self.gate(x)) * self.up(x)


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.head = Norm(width), width // 4
        self.q, self.k, self.v, self.o = (nn.Linear(width, width // n) for n in (1, 2, 2, 1))
        self.gate, self.down = Gate(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x, mask, cache, position):
        batch, length, _ = x.shape
        normed = self.norm(x)
        q, k, v = (
            each(normed).view(batch, length, -1, self.head).transpose(1, 2)
            for each in (self.q, self.k, self.v)
        )
        if cache is not None:
            k, v = cache[0].index_copy_(2, position, k), cache[1].index_copy_(2, position, v)
        mixed = F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
        x = x + self.o(mixed.transpose(1, 2).reshape(batch, length, -1))
        return x + self.down(self.gate(x))


class Decoder(nn.Module):
    """A cache is [layers, 2, batch, 2, places, width / 4]."""

    def __init__(self, width=64, layers=2):
        super().__init__()
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))

    def forward(self, x, cache=None, position=None):
        keys = torch.arange(x.shape[1] if cache is None else cache.shape[-2], device=x.device)
        mask = keys <= (keys if cache is None else position)[:, None]
        for place, layer in enumerate(self.layers):
            x = layer(x, mask, None if cache is None else cache[place], position)
        return x


class CachedAttention(nn.Module):
    """As in `transformers`, the cache counts its own length. The keys have a norm of their own."""

    def __init__(self, width, batch, places):
        super().__init__()
        self.norm, self.key_norm = Norm(width), Norm(64)
        self.q, self.k, self.v = (nn.Linear(width, 128) for _ in range(3))
        for name in ("keys", "values"):
            self.register_buffer(name, torch.randn(batch, 2, places, 64))
        self.register_buffer("length", torch.tensor(5))

    def forward(self, x):
        x = self.norm(x)
        q, k, v = (each(x).unflatten(-1, (2, 64)) for each in (self.q, self.k, self.v))
        q, k, v = (each.transpose(1, 2) for each in (q, self.key_norm(k), v))
        places = torch.arange(x.shape[1], device=x.device) + self.length
        self.length.add_(x.shape[1])
        self.keys.index_copy_(2, places, k)
        return F.scaled_dot_product_attention(q, self.keys, self.values.index_copy_(2, places, v))


class Patches(nn.Module):
    def __init__(self):
        super().__init__()
        self.projection = nn.Conv2d(3, 16, 4, stride=4)

    def forward(self, images):
        return self.projection(images).flatten(2).transpose(1, 2)
