"""Reading by indices, all of it as `gather`."""

import torch

from .. import build
from ..build import axis_of, cast, expand, gather, iota, reshape, resized, where
from ..node import Node, Shape, apply, broadcast, ordered
from ..rules.masks import axis_counted, sunk
from .registry import lowers, require


def take(x: Node, axis: int, index: Node) -> Node:
    """`x[..., index, ...]`. It adds axes and merges none, so that each keeps its meaning."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    result_shape = (*before, *index.shape, *after)
    index = build.with_rank(cast(index, torch.int64), max(index.ndim, 1))
    shape = (*before, *index.shape, *after)
    last = axis + index.ndim - 1
    table = reshape(x, (*before, *[1] * (index.ndim - 1), *x.shape[axis:]))
    places = reshape(index, (*[1] * len(before), *index.shape, *[1] * len(after)))
    taken = gather(expand(table, resized(shape, last, x.shape[axis])), last, expand(places, shape))
    return reshape(taken, result_shape)


@lowers("embedding")
def _embedding(out: Node, weight: Node, index: Node, *_: object) -> Node:
    return take(weight, 0, index)


@lowers("index_select")
def _index_select(out: Node, x: Node, axis: int, index: Node) -> Node:
    require(x.ndim)
    return reshape(take(x, axis_of(x, axis), index), out.shape)


@lowers("gather")
def _gather(out: Node, x: Node, axis: int, index: Node, sparse_grad: bool = False) -> Node:
    require(x.ndim and index.ndim == x.ndim)
    for other in set(range(x.ndim)) - {axis_of(x, axis)}:
        x = build.narrow(x, other, 0, index.shape[other])
    return gather(x, axis, index)


@lowers("take_along_dim")
def _take_along_dim(out: Node, x: Node, index: Node, axis: int | None = None) -> Node:
    if axis is None:
        x, index, axis = reshape(x, [x.numel]), reshape(index, out.shape), 0
    axis = axis_of(x, axis)
    index = _wrapped(index, x.shape[axis]) if x.ndim else index
    return gather(
        expand(x, resized(out.shape, axis, x.shape[axis])), axis, expand(index, out.shape)
    )


def _wrapped(index: Node, length: int) -> Node:
    """Python's indices may count from the end, and those of `gather` may not."""
    may_be_negative = any(
        node.op not in ("iota", "constant", "concat", "reshape", "expand", "add", "mul")
        or (node.value or 0) < 0
        for node in ordered([sunk(index)])
    )
    index = cast(index, torch.int64)
    return where(index < 0, index + length, index) if may_be_negative else index


def _as_view(x: Node, first: int, counted: list[tuple[int, int]], shape: Shape) -> Node:
    """Where each index is an `arange` along an axis of its own, indexing only rearranges."""
    end = first + len(counted)
    for axis, (_, length) in enumerate(counted, first):
        x = build.narrow(x, axis, 0, length)
    order = sorted(range(first, end), key=lambda axis: counted[axis - first])
    middle = [dict(counted).get(axis, 1) for axis in range(-len(shape), 0)]
    x = build.permute(x, [*range(first), *order, *range(end, x.ndim)])
    return reshape(x, [*x.shape[:first], *middle, *x.shape[end:]])


def _counted(index: Node) -> tuple[int, int] | None:
    """The axis, from the end, and the length of an index that is an `arange`."""
    index = sunk(index)
    index = index.inputs[0] if index.op == "expand" else index
    return (axis, index.numel) if (axis := axis_counted(index)) else None


@lowers("index")
def _index(out: Node, x: Node, indices: list[Node | None]) -> Node:
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    require(all(index.dtype not in (torch.bool, torch.uint8) for index in given.values()))
    first, last = min(given), max(given)
    if last - first + 1 != len(given):
        # Indices that stand apart put their axes first.
        rest = [axis for axis in range(x.ndim) if axis not in given]
        return _index(out, build.permute(x, [*given, *rest]), list(given.values()))
    shape = broadcast(*(index.shape for index in given.values()))
    counted = [_counted(index) for index in given.values()]
    if len(dict(ranges := [each for each in counted if each])) == len(given):
        return expand(_as_view(x, first, ranges, shape), out.shape)
    picked = _wrapped(given[last], x.shape[last])
    if (first, shape) == (0, x.shape[:last]) and counted[:-1] == list(enumerate(shape, -last)):
        # `x[arange(N), labels]`
        places = reshape(expand(picked, shape), (*shape, *[1] * (x.ndim - last)))
        return reshape(gather(x, last, expand(places, resized(x.shape, last, 1))), out.shape)
    stride = x.shape[last]
    for axis in reversed(range(first, last)):
        picked = _wrapped(given[axis], x.shape[axis]) * stride + picked
        stride *= x.shape[axis]
    return take(reshape(x, (*x.shape[:first], stride, *x.shape[last + 1 :])), first, picked)


@lowers("index_put")
def _index_put(
    out: Node, x: Node, indices: list[Node | None], value: Node, accumulate: bool = False
) -> Node:
    """Only `x[mask] = number`."""
    mask = indices[0]
    require(len(indices) == 1 and value.numel == 1 and not accumulate)
    assert mask is not None
    require(mask.dtype == torch.bool)
    mask = reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim)))
    return where(mask, cast(reshape(value, ()), x.dtype), x)


@lowers("flip")
def _flip(out: Node, x: Node, axes: list[int]) -> Node:
    for axis in build.axes_of(x, axes) if axes else []:
        x = take(x, axis, (x.shape[axis] - 1) - iota(x.shape[axis]))
    return x


@lowers("one_hot")
def _one_hot(out: Node, labels: Node, classes: int = -1) -> Node:
    require(classes >= 0)
    return apply("eq", build.unsqueeze(labels, -1), iota(classes))
