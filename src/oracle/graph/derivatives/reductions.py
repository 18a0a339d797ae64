"""Derivatives of reductions, softmaxes and norms."""

import torch

from ..build import cast, expand, reduce, widened
from ..node import Node, apply
from .elementwise import only_where
from .layout import picked_gradient
from .registry import Parts, derives


@derives("sum")
def _sum(node: Node, g: Node) -> Parts:
    yield node.inputs[0], expand(g, node.inputs[0].shape)


@derives("mean")
def _mean(node: Node, g: Node) -> Parts:
    (x,) = node.inputs
    yield x, expand(widened(g) / (x.numel // max(node.numel, 1)), x.shape)


@derives("amax", "amin")
def _extreme(node: Node, g: Node) -> Parts:
    """Ties share the gradient."""
    (x,) = node.inputs
    is_extreme = apply("eq", x, node)
    ties = reduce("sum", cast(is_extreme, widened(g).dtype), node["axes"])
    yield x, only_where(is_extreme, widened(g) / ties)


def _weights(node: Node) -> Node:
    """From the logits, since the exponential of a rounded logarithm is far less exact."""
    x = widened(node.inputs[0])
    return Node("softmax", x.dtype, x.shape, [x], node.attributes)


@derives("logsumexp")
def _logsumexp(node: Node, g: Node) -> Parts:
    yield node.inputs[0], _weights(node) * widened(g)


@derives("log_softmax")
def _log_softmax(node: Node, g: Node) -> Parts:
    total = picked_gradient(g, node["axes"]) or reduce("sum", widened(g), node["axes"])
    yield node.inputs[0], widened(g) - _weights(node) * total


@derives("softmax")
def _softmax(node: Node, g: Node) -> Parts:
    weights, g = widened(node), widened(g)
    yield node.inputs[0], weights * (g - reduce("sum", g * weights, node["axes"]))


@derives("rms_norm", "layer_norm")
def _norm(node: Node, g: Node) -> Parts:
    """It never forms the normalized rows, which would become a norm with reductions of its own."""
    axes, weight, bias = node["axes"], node.role("weight"), node.role("bias")
    x, g = widened(node.inputs[0]), widened(g)
    weighted = centered = g if weight is None else g * widened(weight)
    if node.op == "layer_norm":
        x, centered = x - reduce("mean", x, axes), weighted - reduce("mean", weighted, axes)
        if node.inputs[0].dtype == torch.float32:
            x = x - reduce("mean", x, axes)  # The first mean's rounding, in a row far from zero.
    scale = apply("rsqrt", reduce("mean", x * x, axes) + node["eps"])
    overlap = reduce("mean", weighted * x, axes) * scale * scale
    yield node.inputs[0], (centered - x * overlap) * scale
    if weight is not None:
        yield weight, g * x * scale
    if bias is not None:
        yield bias, g
