"""A graph's regions as op files, which the backend and `capture` must find alike."""

from collections.abc import Iterator

import torch
from torch.fx import Graph, GraphModule

from .cutting import Region, cut_regions
from .masks import fold_masks
from .op_file import OpFile
from .patches import flatten_patches
from .sizes import Declined, detach_sizes


def with_checkpointed(module: GraphModule) -> Iterator[GraphModule]:
    """The module, and the parts that Dynamo has set aside for activation checkpointing."""
    yield module
    checkpoint = getattr(torch.ops.higher_order, "tag_activation_checkpoint", None)
    for node in (
        module.graph.find_nodes(op="call_function", target=checkpoint) if checkpoint else ()
    ):
        yield from with_checkpointed(getattr(module, node.args[0].target))


def survey(
    graph: Graph, follows_autograd: bool = True
) -> tuple[list[OpFile], list[tuple[Region, str]]]:
    """The op files in the graph's new order, and the regions that have none, with the reason."""
    detach_sizes(graph)
    fold_masks(graph)
    flatten_patches(graph)
    ops, declined = [], []
    for region in cut_regions(graph, follows_autograd):
        try:
            if region.device.type not in ("cpu", "cuda"):
                raise Declined(f"hawkeye has no kernels for {region.device.type}")
            ops.append(OpFile(region, follows_autograd))
        except Declined as reason:
            declined.append((region, str(reason)))
        except Exception as error:
            declined.append((region, f"it cannot be written as an op file: {error!r}"))
    return ops, declined
