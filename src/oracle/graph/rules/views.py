"""Merges and drops views, and moves them towards the tensors that they show."""

import math
from collections.abc import Callable

from .. import build
from ..node import ELEMENTWISE, VIEWS, Node, Shape, constant


def _real_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def only_adds_unit_axes(node: Node) -> bool:
    """Or drops them."""
    return node.op == "reshape" and [n for n in node.shape if n != 1] == [
        n for n in node.inputs[0].shape if n != 1
    ]


def axis_groups(reshape: Node) -> list[tuple[list[int], list[int]]]:
    """The smallest runs of axes, before and after, that hold the same elements. No unit axes."""
    before, after = reshape.inputs[0].shape, reshape.shape
    old, new = _real_axes(before), _real_axes(after)
    groups = []
    while old and new and reshape.numel:
        left, right = [old.pop(0)], [new.pop(0)]
        while gap := math.prod(before[a] for a in left) - math.prod(after[a] for a in right):
            (right if gap > 0 else left).append((new if gap > 0 else old).pop(0))
        groups.append((left, right))
    return groups


def _permute(node: Node, x: Node) -> Node | None:
    order: list[int] = node["order"]
    moved = [axis for axis in order if x.shape[axis] != 1]
    if moved == sorted(moved):
        return build.reshape(x, node.shape)
    if x.op == "permute":
        return build.permute(x.inputs[0], [x["order"][axis] for axis in order])
    if only_adds_unit_axes(x) and x.inputs[0].op == "permute":
        inner = x.inputs[0]
        origin = dict(zip(_real_axes(x.shape), _real_axes(inner.shape), strict=True))
        units = [axis for axis in range(inner.ndim) if inner.shape[axis] == 1]
        return build.reshape(build.permute(inner, units + [origin[a] for a in moved]), node.shape)
    return None


def _slice(node: Node, x: Node) -> Node | None:
    axis, start, step = int(node["axis"]), int(node["start"]), int(node["step"])
    length = node.shape[axis]
    if x.op == "iota":
        return build.iota(length) * step + start
    if x.op == "slice" and x["axis"] == axis:
        start, step = x["start"] + start * x["step"], step * x["step"]
        return build.narrow(x.inputs[0], axis, start, length, step)
    if x.op == "concat" and x["axis"] == axis and step == 1 and length:
        pieces = []
        for piece in x.inputs:
            low, high = max(start, 0), min(start + length, piece.shape[axis])
            if low < high:
                pieces.append(build.narrow(piece, axis, low, high - low))
            start -= piece.shape[axis]
        return build.concat(pieces, axis)
    return None


def simplify_view(node: Node) -> Node | None:
    if node.op == "iota":
        return constant(0, node.dtype, node.shape) if node.numel == 1 else None
    if node.op == "concat":
        axis = node["axis"]
        nested = (x.inputs if x.op == "concat" and x["axis"] == axis else [x] for x in node.inputs)
        return build.concat([piece for pieces in nested for piece in pieces], axis)
    if node.op not in VIEWS:
        return None
    x = node.inputs[0]
    if x.op == "constant":
        return constant(x.value, x.dtype, node.shape)
    if node.op == "permute":
        return _permute(node, x)
    if node.shape == x.shape:
        return x
    if node.op == "slice":
        return _slice(node, x)
    return node.with_inputs(x.inputs) if x.op == node.op else None


def _before_expanding(view: Node, x: Node) -> Node | None:
    """For `view(expand(x))`, the view of `x` that expands to the same."""
    if view.op == "permute":
        return build.permute(x, view["order"])
    if view.op == "slice":
        axis = view["axis"]
        length = min(view.shape[axis], x.shape[axis])
        return build.narrow(x, axis, view["start"], length, view["step"])
    shape = list(view.shape)
    for old, new in axis_groups(view):
        repeated = [x.shape[axis] == 1 for axis in old]
        if any(repeated) != all(repeated):
            return None
        shape = [1 if all(repeated) and axis in new else n for axis, n in enumerate(shape)]
    return build.reshape(x, shape)


def same_view(view: Node, other: Node) -> Node:
    return Node(view.op, other.dtype, view.shape, [other], view.attributes)


def sink_view(node: Node) -> Node | None:
    """Moves a view below elementwise nodes and broadcasts."""
    if node.op not in ("reshape", "permute", "slice") or not node.numel:
        return None
    x = node.inputs[0]
    if x.op in ELEMENTWISE:
        views = [same_view(node, build.expand(y, x.shape)) for y in x.inputs]
        return x.with_inputs(views, node.shape)
    if x.op == "expand":
        small = _before_expanding(node, x.inputs[0])
        return None if small is None else build.expand(small, node.shape)
    if node.op == "slice" and only_adds_unit_axes(x):
        inner = x.inputs[0]
        axis = _real_axes(inner.shape)[_real_axes(x.shape).index(node["axis"])]
        part = build.narrow(inner, axis, node["start"], node.shape[node["axis"]], node["step"])
        return build.reshape(part, node.shape)
    return None


def under_views(x: Node) -> tuple[Node, Callable[[Node], Node]]:
    """What `x` is a view of, and a function that takes the same view of another node."""
    views = []
    while x.op in VIEWS:
        views.append(x)
        x = x.inputs[0]

    def of(other: Node) -> Node:
        for view in reversed(views):
            other = same_view(view, other)
        return other

    return x, of


def without_repeats(x: Node, axis: int) -> Node:
    """Undoes `repeat_interleave` along that axis, however it was written."""
    if x.op not in ("cast", "permute", "expand", "reshape") or x.shape[axis] == 1 or not x.numel:
        return x
    inner = x.inputs[0]
    if x.op == "expand" and inner.shape[axis] == 1:
        return build.expand(inner, build.resized(x.shape, axis, 1))
    inner_axis = x["order"][axis] if x.op == "permute" else axis
    if x.op == "reshape":
        old, new = next(group for group in axis_groups(x) if axis in group[1])
        if axis != new[-1]:
            return x
        inner_axis = old[-1]
    fewer = without_repeats(inner, inner_axis)
    times = inner.numel // fewer.numel
    if times == 1 or x.shape[axis] % times:
        return x
    return x.with_inputs([fewer], build.resized(x.shape, axis, x.shape[axis] // times))
