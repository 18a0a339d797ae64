"""What a region costs, counted from its tensors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy
from torch.fx import Node

from .cutting import Region
from .kinds import Kind, name_of, value_of
from .sizes import Variables


@dataclass
class Work:
    flops: int
    bytes: int


def work_formula(region: Region, variables: Variables) -> Callable[[dict[str, int]], Work]:
    """Matrix products, and what must be read and written, by the values of the variables."""

    def shape(node: Node) -> list[Any]:
        return [variables.known(size) for size in value_of(node).shape]

    flops = 0
    for node, kind in zip(region.nodes, region.kinds, strict=True):
        operands = node.all_input_nodes
        if kind is Kind.PRODUCT:
            depth = shape(operands[1 if name_of(node) == "addmm" else 0])[-1]
            flops += 2 * math.prod(shape(node)) * depth
        elif kind is Kind.ATTENTION:
            keys = shape(operands[:2][-1])[-2]
            flops += (2 if node.kwargs.get("is_causal") else 4) * math.prod(shape(node)) * keys
    written = {write.cache: write.nodes[-1].all_input_nodes[-1] for write in region.writes}
    borders = [written.get(node, node) for node in region.inputs + region.outputs]
    moved = sum(math.prod(shape(node)) * value_of(node).element_size() for node in borders)
    both = sympy.Tuple(flops, moved)
    return lambda sizes: Work(
        *map(int, both.xreplace({s: sizes[s.name] for s in both.free_symbols}))
    )
