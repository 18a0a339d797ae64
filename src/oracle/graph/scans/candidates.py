"""The values of a graph that could be a scan's operands or its result, each in one layout."""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

import torch

from .. import build
from ..interpreter import evaluate
from ..node import Node, ordered

SWAP = (0, 2, 1, 3)


@dataclass(frozen=True)
class Sizes:
    batch: int
    steps: int
    heads: int
    size: int

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.steps, self.heads, self.size


@dataclass(frozen=True, eq=False)
class Candidate:
    node: Node
    heads_first: bool  # Whether the node is [batch, head, step, ...].
    view: Node  # [batch, step, head, size or 1]
    sample: torch.Tensor  # The view's last batch.


def values_of(
    roots: list[Node], inputs: Mapping[Node, torch.Tensor], wanted: Container[Node]
) -> dict[Node, torch.Tensor]:
    """In float64. Others are dropped after their last use, since a spelling may have large ones."""
    nodes = ordered(roots)
    uses = Counter(x for node in nodes for x in node.inputs)
    values = {x: t.double() if t.is_floating_point() else t for x, t in inputs.items()}
    for node in nodes:
        if node not in values:
            values[node] = evaluate([node], {x: values[x] for x in node.inputs}, precise=True)[0]
        uses.subtract(node.inputs)
        for x in {x for x in node.inputs if not uses[x] and x not in wanted}:
            del values[x]
    return values


def ends_a_loop(node: Node) -> bool:
    return node.op == "concat" and len(node.inputs) > 2


def mixed_nodes(roots: list[Node]) -> set[Node]:
    """Those that steps may have met in. The others are candidates for operands."""
    mixed: set[Node] = set()
    for node in ordered(roots):
        mixes = node.op == "matmul" or node.is_opaque or ends_a_loop(node)
        if mixes or mixed.intersection(node.inputs):
            mixed.add(node)
    return mixed


def parts_of_time(roots: list[Node], steps: int) -> set[Node]:
    """Those that belong to some steps only. In a batch of one they look like a head's constants."""
    timed: set[Node] = set()
    for node in ordered(roots):
        if steps in node.shape or timed.intersection(node.inputs):
            timed.add(node)
    return {node for node in timed if node.numel % steps}


def laid_out(node: Node, sizes: Sizes, width: int) -> Iterator[tuple[bool, Node]]:
    """Each way to read it as [batch, step, head, width], and whether its heads come first."""
    batch, steps, heads, _ = sizes.shape
    ends = {1, *itertools.accumulate(node.shape, operator.mul)}
    if node.numel != batch * steps * heads * width:
        return
    if batch * steps in ends:
        yield False, build.reshape(node, (batch, steps, heads, width))
    elif {batch * heads, batch * heads * steps} <= ends:
        yield True, build.permute(build.reshape(node, (batch, heads, steps, width)), SWAP)


def gate_views(node: Node, sizes: Sizes) -> Iterator[tuple[bool, Node]]:
    """The same for a gate, which steps or heads may share."""
    batch, steps, heads, size = sizes.shape
    for width in (1, size):
        yield from laid_out(node, sizes, width)
    for shared in {(batch, steps, 1, 1), (1, 1, heads, 1), (1, 1, heads, size), (1, 1, 1, 1)}:
        if node.numel == math.prod(shared):
            yield False, build.expand(build.reshape(node, shared), (batch, steps, heads, shared[3]))


def distinct(
    views: Iterator[tuple[Node, bool, Node]], values: Mapping[Node, torch.Tensor], scaled: bool
) -> list[Candidate]:
    """The first of those that are equal; or, if they may be `scaled`, equal but for a factor."""
    found: dict[tuple[float, ...], Candidate] = {}
    for node, heads_first, view in views:
        sample = evaluate([view], {node: values[node]}, precise=True)[0][-1:]
        if sample.isnan().any() or not sample.any():
            continue
        telling = sample[0, [0, 1, -1]].flatten() / (sample.norm() if scaled else 1)
        found.setdefault(
            tuple(telling.float().tolist()), Candidate(node, heads_first, view, sample)
        )
    return list(found.values())
