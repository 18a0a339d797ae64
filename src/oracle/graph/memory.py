"""Knows which node each tensor holds now, through views and writes in place."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ..tensors import storage_key
from . import build
from .node import Node, Untraceable, substitute

Place = tuple[Any, ...]


def place_of(tensor: torch.Tensor) -> Place:
    """Equal for tensors that show the same elements, such as a parameter and its `.data`."""
    layout = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
    return storage_key(tensor), tensor.dtype, tensor.is_conj(), *layout


def viewed(node: Node) -> Node:
    """What a view's recipe has in place of the tensor that it shows."""
    return Node("viewed", node.dtype, node.shape)


@dataclass
class _Entry:
    node: Node
    parent: "_Entry | None" = None
    recipe: Node | None = None  # Of a view: its value, in terms of `viewed(parent)`.
    made_from: Node | None = None  # The parent's value when `node` was worked out.
    is_input: bool = False

    def read(self) -> Node:
        if self.parent and self.recipe and (base := self.parent.read()) is not self.made_from:
            (self.node,) = substitute([self.recipe], {viewed(base): base})
            self.made_from = base
        return self.node

    def write(self, value: Node) -> None:
        if not (self.parent and self.recipe):
            self.node = value
            return
        base, step = self.parent.read(), self.recipe
        while step.op != "viewed":
            (before,) = substitute(step.inputs[:1], {viewed(base): base})
            value, step = _written_back(step, before, value, self.is_input), step.inputs[0]
        self.parent.write(value)


def _written_back(view: Node, whole: Node, part: Node, is_input: bool) -> Node:
    """`whole`, after `part` was written to that view of it."""
    if view.op == "reshape":
        return build.reshape(part, whole.shape)
    if view.op == "permute":
        return build.permute(part, [view["order"].index(i) for i in range(view.ndim)])
    if view.op != "slice":
        raise Untraceable(f"it writes through a view made by {view.op}")
    axis, start, step = view["axis"], view["start"], view["step"]
    end = start + (view.shape[axis] - 1) * step + 1
    if step > 1 and not is_input and whole.shape[axis] == step * part.shape[axis]:
        lanes = build.reshape(whole, (*part.shape[: axis + 1], step, *part.shape[axis + 1 :]))
        lane = build.narrow(lanes, axis + 1, start, 1)
        written = _written_back(lane, lanes, build.reshape(part, lane.shape), is_input)
        return build.reshape(written, whole.shape)
    # As a concat, a small write to a cache would look like a copy of all of it.
    if is_input or step > 1:
        where = {"dim": axis, "start": start, "end": end, "step": step, "roles": ["self", "src"]}
        return Node("aten.slice_scatter", whole.dtype, whole.shape, [whole, part], where)
    rest = build.narrow(whole, axis, end, whole.shape[axis] - end)
    return build.concat([build.narrow(whole, axis, 0, start), part, rest], axis)


class Memory:
    def __init__(self) -> None:
        self._entries: dict[Place, _Entry] = {}
        # A weak reference lets the data go, and keeps its key from being given out again.
        self._storages: list[StorageWeakRef] = []

    def knows(self, tensor: torch.Tensor) -> bool:
        return place_of(tensor) in self._entries

    def create(self, tensor: torch.Tensor, node: Node) -> None:
        self._storages.append(StorageWeakRef(tensor.untyped_storage()))
        self._entries.setdefault(place_of(tensor), _Entry(node, is_input=node.op == "input"))

    def create_view(self, tensor: torch.Tensor, of: Place, recipe: Node) -> None:
        parent = self._entries[of]
        entry = _Entry(recipe, parent, recipe, is_input=parent.is_input)
        self._entries.setdefault(place_of(tensor), entry)

    def read(self, tensor: torch.Tensor) -> Node:
        return self._entries[place_of(tensor)].read()

    def write(self, tensor: torch.Tensor, value: Node) -> None:
        self._entries[place_of(tensor)].write(value)
