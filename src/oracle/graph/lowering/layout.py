"""Views, and operators that only move elements."""

from typing import Any

from .. import build
from ..build import axis_of, cast, concat, expand, narrow, reshape, resized, unsqueeze
from ..node import Node, constant
from .registry import lowers, require


@lowers("view", "reshape", "_unsafe_view", "_reshape_alias", "view_as", "reshape_as", "flatten")
@lowers("unflatten", "squeeze", "unsqueeze", "ravel")
def _reshape(out: Node, x: Node, *_: Any) -> Node:
    require(out.dtype == x.dtype)
    return reshape(x, out.shape)


@lowers("expand", "expand_as", "broadcast_to")
def _expand(out: Node, x: Node, *_: Any, **__: Any) -> Node:
    return expand(x, out.shape)


@lowers("permute")
def _permute(out: Node, x: Node, order: list[int]) -> Node:
    return build.permute(x, order)


@lowers("transpose", "swapaxes", "swapdims", "t", "mT")
def _transpose(out: Node, x: Node, *axes: int) -> Node:
    return build.transpose(x, *axes)


@lowers("slice")
def _slice(
    out: Node, x: Node, axis: int = 0, start: int | None = None, end: Any = None, step: int = 1
) -> Node:
    return narrow(x, axis, slice(start, None).indices(x.shape[axis])[0], out.shape[axis], step)


@lowers("select")
def _select(out: Node, x: Node, axis: int, index: int) -> Node:
    return reshape(narrow(x, axis, index % x.shape[axis], 1), out.shape)


@lowers("split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_chunk")
def _split(out: Node | list[Node], x: Node, sizes: Any, axis: int = 0) -> list[Node]:
    pieces, start = [], 0
    for piece in out if isinstance(out, list) else [out]:
        pieces.append(narrow(x, axis, start, piece.shape[axis]))
        start += piece.shape[axis]
    return pieces


@lowers("unbind")
def _unbind(out: Node | list[Node], x: Node, axis: int = 0) -> list[Node]:
    pieces = out if isinstance(out, list) else [out]
    return [_select(piece, x, axis, i) for i, piece in enumerate(pieces)]


@lowers("cat", "concat", "concatenate")
def _cat(out: Node, pieces: list[Node], axis: int = 0) -> Node:
    # PyTorch lets an empty vector stand among pieces of any shape.
    return concat([cast(piece, out.dtype) for piece in pieces if piece.ndim == out.ndim], axis)


@lowers("stack")
def _stack(out: Node, pieces: list[Node], axis: int = 0) -> Node:
    return build.stack([cast(piece, out.dtype) for piece in pieces], axis)


@lowers("roll")
def _roll(out: Node, x: Node, shifts: list[int], axes: list[int] | None = None) -> Node:
    x = x if axes else reshape(x, [x.numel])
    for shift, axis in zip(shifts, axes or [0], strict=True):
        length = x.shape[axis]
        tail = shift % max(length, 1)
        x = concat([narrow(x, axis, length - tail, tail), narrow(x, axis, 0, length - tail)], axis)
    return reshape(x, out.shape)


@lowers("constant_pad_nd")
def _constant_pad(out: Node, x: Node, widths: list[int], value: float = 0) -> Node:
    for i, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        axis = x.ndim - 1 - i
        x = narrow(x, axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        left, right = (
            constant(value, x.dtype, resized(x.shape, axis, max(width, 0)))
            for width in (before, after)
        )
        x = concat([left, x, right], axis)
    return x


def _repeated(x: Node, axis: int, times: int, new_axis: int) -> Node:
    spread = unsqueeze(x, new_axis)
    copies = expand(spread, resized(spread.shape, new_axis, times))
    return reshape(copies, resized(x.shape, axis, x.shape[axis] * times))


@lowers("repeat")
def _repeat(out: Node, x: Node, counts: list[int]) -> Node:
    x = build.with_rank(x, out.ndim)
    for axis, times in enumerate(counts):
        if x.shape[axis] == 1:
            x = expand(x, resized(x.shape, axis, times))
        else:
            x = _repeated(x, axis, times, axis)
    return x


@lowers("repeat_interleave")
def repeat_interleave(
    out: Node, x: Node, times: Any = None, axis: int | None = None, **_: Any
) -> Node:
    require(isinstance(times, int))
    if axis is None:
        x, axis = reshape(x, [x.numel]), 0
    return _repeated(x, axis_of(x, axis), times, axis_of(x, axis) + 1)


@lowers("pixel_shuffle")
def _pixel_shuffle(out: Node, x: Node, factor: int) -> Node:
    height, width = x.shape[-2:]
    planes = x.numel // (factor * factor * height * width)
    split = reshape(x, [planes, factor, factor, height, width])
    return reshape(build.permute(split, [0, 3, 1, 4, 2]), out.shape)
