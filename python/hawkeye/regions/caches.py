"""When a region may write its result straight into a cache, ahead of the graph's `index_copy_`."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.fx import Node

from .kinds import Kind, is_static, kind_of, name_of, shares_memory, tensors_of, value_of

# On the CPU a kernel has no way to refuse a place that is out of range, and no launch to save.
DEVICES = ("cuda",)
# For more, a launch of its own matters little.
_MOST_PLACES = 16


@dataclass
class CacheWrite:
    nodes: list[Node]  # The views of the region's result, and the write.
    cache: Node
    counting: list[Node]  # `arange(n) + length`, where that comes too late for the region. Or none.
    places: Node  # The region's input: that length, or else the index.
    draw: str  # A valid value for it, as source.

    def count_privately(self) -> list[Node]:
        """Gives the write a copy of `counting`, which may move with it."""
        write, copies = self.nodes[-1], dict[Node, Node]()
        with write.graph.inserting_before(write):
            for node in self.counting:
                copies[node] = write.graph.node_copy(node, lambda each: copies.get(each, each))
                write.replace_input_with(node, copies[node])
        return list(copies.values())


def _path_to_write(result: Node, is_free: Callable[[Node], bool]) -> list[Node]:
    path = [result]
    while len(path[-1].users) == 1 and is_free(user := next(iter(path[-1].users))):
        if user.target == "index_copy_" and len(user.args) == 4 and user.args[3] is path[-1]:
            return [*path[1:], user]
        if kind_of(user) is not Kind.VIEW or len(user.all_input_nodes) > 1:
            break
        path.append(user)
    return []


def _counted_from(index: Node) -> tuple[Node, Node] | None:
    """The `arange`, and the length that is added to it."""
    operands = index.all_input_nodes if index.target is operator.add else []
    for counter, length in (operands, operands[::-1]) if len(operands) == 2 else ():
        counts = counter.target is torch.arange and counter.args == (len(value_of(index)),)
        if counts and [tensor.shape for tensor in tensors_of(length)] in ([()], [(1,)]):
            return counter, length
    return None


def _may_write(node: Node, tensor: Node) -> bool:
    if kind_of(node) is not Kind.BARRIER:
        return False
    is_in_place = node.op == "call_method" and name_of(node).endswith("_")
    return not is_in_place or shares_memory(value_of(node.all_input_nodes[0]), value_of(tensor))


def cache_write(
    result: Node, later: Callable[[Node], list[Node]], is_free: Callable[[Node], bool]
) -> CacheWrite | None:
    """`later(node)` gives the graph's nodes from the region's first up to that one."""
    if not (nodes := _path_to_write(result, is_free)):
        return None
    write = nodes[-1]
    cache, index = write.all_input_nodes[:2]
    axis, whole, picks = write.args[1], value_of(cache), value_of(index)
    if cache.op != "placeholder" or type(axis) is not int or whole.device.type not in DEVICES:
        return None
    if not all(map(is_static, write.all_input_nodes)) or value_of(result).requires_grad:
        return None
    if picks.ndim != 1 or len(picks) > _MOST_PLACES or axis % whole.ndim == whole.ndim - 1:
        return None
    passed = later(write)
    uses_cache = any(
        shares_memory(value_of(x), whole) for node in passed for x in node.all_input_nodes
    )
    if not whole.is_contiguous() or uses_cache or any(_may_write(node, cache) for node in passed):
        return None

    room, count = whole.shape[axis], len(picks)
    found = CacheWrite(nodes, cache, [], index, f"torch.randperm({room})[:{count}]")
    if index in passed and (counted := _counted_from(index)):
        counter, length = counted
        draw = f"torch.randint({room - count + 1}, {list(value_of(length).shape)})"
        found, passed = CacheWrite(nodes, cache, [counter, index], length, draw), later(index)
    places = value_of(found.places)
    is_ready = found.places not in passed and not any(_may_write(x, found.places) for x in passed)
    return (
        found if is_ready and (places.dtype, places.device) == (torch.int64, whole.device) else None
    )
