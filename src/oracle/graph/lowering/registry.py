"""The table of lowerings.

A lowering takes `out`, the type of the result or a list of them, and then the operator's own
arguments with nodes for tensors. What it returns is cast to `out`. In a list, None leaves that
result to an opaque node. One lowering serves all overloads, and the in-place and `out=` forms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..node import Node

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[str, Callable[..., Any]] = {}


class NotLowered(Exception):
    """These arguments leave the operator to PyTorch's decomposition, or opaque."""


@dataclass
class Updating:
    """The result of an operator that writes to arguments without declaring it."""

    result: Node
    arguments: dict[int, Node]


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def require(condition: object) -> None:
    if not condition:
        raise NotLowered
