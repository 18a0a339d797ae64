"""Puts a kernel's call in a region's place."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, Node

from ..runtime.kernel import Kernel
from ..runtime.training import Trainer
from ..runtime.training_ops import encode_types
from .cutting import Region
from .kinds import value_of
from .layout import dense_order, dense_shape, inverse
from .sizes import SizeNodes


def dense_inputs(graph: Graph, region: Region) -> list[Node]:
    """The region's inputs as its op file takes them, at the graph's point of insertion."""
    return [
        graph.call_method("permute", (node, order))
        if (order := dense_order(value_of(node)))
        else node
        for node in region.inputs
    ]


def _inference(
    graph: Graph,
    run: Callable[..., None],
    inputs: list[Node],
    types: list[Any],
    region: Region,
) -> list[Node]:
    results = [
        graph.call_function(torch.empty, (shape,), {"dtype": dtype, "device": region.device})
        for dtype, shape in types
    ]
    read = [node for place, node in enumerate(inputs) if place not in region.updated]
    graph.call_function(run, (read, [inputs[place] for place in region.updated] + results, []))
    return results


def splice(graph: Graph, sizes: SizeNodes, region: Region, kernel: Kernel | Trainer) -> None:
    """Regions must be spliced last to first, since this removes nodes that later ones name."""

    def types_of(nodes: list[Node]) -> list[Any]:
        values = map(value_of, nodes)
        return [(x.dtype, [sizes.node(size) for size in dense_shape(x)]) for x in values]

    with graph.inserting_before(region.nodes[0]):
        inputs = [graph.call_method("contiguous", (node,)) for node in dense_inputs(graph, region)]
        if isinstance(kernel, Trainer):
            types = encode_types(types_of(region.inputs + region.outputs))
            made = graph.call_function(kernel.train, (inputs, types, []))
            places = range(len(region.outputs))
            results = [graph.call_function(operator.getitem, (made, place)) for place in places]
        else:
            results = _inference(graph, kernel.run, inputs, types_of(region.outputs), region)
        for node, result in zip(region.outputs, results, strict=True):
            order = dense_order(value_of(node))
            laid_out = graph.call_method("permute", (result, inverse(order))) if order else result
            laid_out.meta = dict(node.meta)
            node.replace_all_uses_with(laid_out, lambda user: user not in region.nodes)
    for node in reversed(region.nodes):
        graph.erase_node(node)
