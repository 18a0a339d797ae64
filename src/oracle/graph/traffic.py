"""The bytes that any kernel for an op must read and write."""

from collections import Counter

from .node import ELEMENTWISE, VIEWS, Node, ordered

# These change a part of their first input. The input in that role has the part's size.
_PARTS = {
    "aten.slice_scatter": "src",
    "aten.index_copy": "source",
    "aten.index_add": "source",
    "aten.index_put": "values",
    "aten.scatter": "index",
    "aten.scatter_add": "index",
}
# An element of these takes at most one of each input.
_ONE_FOR_ONE = ELEMENTWISE | VIEWS | {"concat", "gather", "output", "update"}


def _unmoved(x: Node) -> Node:
    while x.op in ("reshape", "permute"):
        x = x.inputs[0]
    return x


def _part(change: Node) -> Node:
    return change.role(_PARTS[change.op]) or change


def _changes(update: Node) -> list[Node] | None:
    """The nodes that change parts of an input to give its new value, if no others do."""
    changes, value = [], _unmoved(update.inputs[0])
    while value.op in _PARTS:
        changes.append(value)
        # A write through two slices nests one change in another.
        while changes[-1].op == _unmoved(_part(changes[-1])).op == "aten.slice_scatter":
            changes[-1] = _unmoved(_part(changes[-1]))
        value = _unmoved(value.inputs[0])
    return changes if value.op == "input" and value["index"] == update["index"] else None


def least_bytes(roots: list[Node]) -> int:
    """An embedding reads only its rows, and a write to a cache leaves the rest alone."""
    written = 0
    wanted: Counter[Node] = Counter()
    for root in roots:
        changes = _changes(root) if root.op == "update" else None
        elements = root.numel if changes is None else sum(_part(x).numel for x in changes)
        written += min(elements, root.numel) * root.dtype.itemsize
        sources = [root] if changes is None else [x for each in changes for x in each.inputs[1:]]
        wanted.update({x: x.numel for x in sources})
    read = 0
    for node in reversed(ordered(roots)):
        elements = min(wanted[node], node.numel)
        if node.op == "input":
            read += elements * node.dtype.itemsize
        for i, x in enumerate(dict.fromkeys(node.inputs) if elements else []):
            is_partial = node.op in _ONE_FOR_ONE or (node.op in _PARTS and i == 0)
            wanted[x] += elements if is_partial else x.numel
    return read + written
