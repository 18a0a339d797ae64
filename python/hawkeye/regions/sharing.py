"""Inductor would compute a mask or a rotation again for each kernel that takes it, in a launch of
its own. That costs a decoding step more than the launch, since ours overlap only each other."""

from collections import Counter

from torch._inductor.inductor_prims import force_stride_order
from torch.fx import Node

from .cutting import Region
from .kinds import Kind, is_static, kind_of, shares_memory, tensors_of, value_of
from .layout import is_dense


def _under_views(node: Node) -> Node:
    while node.all_input_nodes and shares_memory(
        value_of(node.all_input_nodes[0]), tensors_of(node)[0]
    ):
        node = node.all_input_nodes[0]
    return node


def _can_be_stored(node: Node) -> bool:
    value = value_of(node)
    if node.op not in ("call_function", "call_method") or kind_of(node) is Kind.BARRIER:
        return False
    return is_dense(value) and not value.requires_grad and is_static(node)


def shared_inputs(regions: list[Region]) -> list[Node]:
    """What Inductor computes, and several of these regions read."""
    uses = Counter(_under_views(node) for region in regions for node in region.inputs)
    ours = {node for region in regions for node in region.nodes}
    return [x for x, count in uses.items() if count > 1 and x not in ours and _can_be_stored(x)]


def store_once(node: Node) -> None:
    with node.graph.inserting_after(node):
        stored = node.graph.call_function(force_stride_order, (node, value_of(node).stride()))
    node.replace_all_uses_with(stored, lambda user: user is not stored)
