"""Writes ATen operators in the graph's nodes. Importing a module here registers its operators."""

from . import activations, arithmetic, indexing, layout, losses, products, reductions
from .registry import LOWERINGS, NotLowered, Updating

__all__ = [
    "LOWERINGS",
    "NotLowered",
    "Updating",
    "activations",
    "arithmetic",
    "indexing",
    "layout",
    "losses",
    "products",
    "reductions",
]
