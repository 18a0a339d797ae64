"""Tries which of a graph's values are a scan's operands and result, by computing it in float64."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import torch

from .. import build
from ..node import Node, apply, ordered
from .candidates import (
    Candidate,
    Sizes,
    distinct,
    gate_views,
    laid_out,
    mixed_nodes,
    parts_of_time,
    values_of,
)
from .recurrence import recurrence

HEAD_SIZES = (128, 64)
# A search takes the third power of the first.
MOST_OPERANDS, MOST_GATES = 12, 48
WIDEST = 1 << 14
# Python's numbers reach the graph as floats, so a spelling is exact to little more than those.
TOLERANCE = 1e-6

Values = Mapping[Node, torch.Tensor]


@dataclass(frozen=True)
class Match:
    sizes: Sizes
    result: Candidate
    operands: dict[str, Candidate]  # By role.
    scale: float = 1
    first_state: Node | None = None
    last_state: Node | None = None

    def samples(self, steps: int | None = None) -> dict[str, torch.Tensor]:
        return {role: each.sample[:, :steps] for role, each in self.operands.items()}


def _is_close(computed: torch.Tensor, wanted: torch.Tensor) -> bool:
    return bool((computed - wanted).norm() < TOLERANCE * wanted.norm())


def _factor(computed: torch.Tensor, wanted: torch.Tensor) -> float | None:
    """That takes one to the other, if any does."""
    factor = (computed * wanted).sum() / computed.square().sum()
    return float(f"{factor:.9g}") if _is_close(factor * computed, wanted) else None


def _scale(match: Match, steps: int | None = None) -> float | None:
    return _factor(recurrence(match.samples(steps))[0], match.result.sample[:, :steps])


def _are_parallel(value: Candidate, result: Candidate) -> bool:
    return _factor(value.sample[0, 0, 0], result.sample[0, 0, 0]) is not None


def _with_role(match: Match, role: str, candidates: list[Candidate]) -> Iterator[Match]:
    """First without it."""
    yield match
    for candidate in candidates:
        yield replace(match, operands=match.operands | {role: candidate})


def _with_multiples(match: Match, role: str, operands: list[Candidate]) -> Iterator[Match]:
    """The delta rule and the states tell an operand from its multiples."""
    for each in operands:
        if factor := _factor(each.sample, match.operands[role].sample):
            yield replace(match, operands=match.operands | {role: each}, scale=match.scale * factor)


def _matches(
    bare: Match, operands: list[Candidate], gates: list[Candidate], decays: list[Candidate]
) -> Iterator[Match]:
    """From a state of zeros, the first step depends on no decay, and on factors only as a whole."""
    for ruled in _with_role(bare, "strength", gates):
        if _scale(ruled, 1) is None:
            continue
        for keyed in _with_multiples(ruled, "key", operands):
            for match in _with_role(keyed, "log_decay", decays):
                if _scale(match, 3) is not None and (scale := _scale(match)):
                    yield from _with_multiples(replace(match, scale=scale), "value", operands)
                    break


def _decay_views(gates: list[Candidate]) -> Iterator[tuple[Node, bool, Node]]:
    for gate in gates:
        wide = build.widened(gate.view)
        for view in (gate.view, apply("log", wide), -wide):
            yield gate.node, gate.heads_first, view


def _search(sizes: Sizes, plain: list[Node], mixed: list[Node], values: Values) -> Iterator[Match]:
    """They differ only in the factors of their keys and values."""

    def whole(nodes: list[Node], scaled: bool = True) -> list[Candidate]:
        views = ((x, *each) for x in nodes for each in laid_out(x, sizes, sizes.size))
        return distinct(views, values, scaled)

    operands, multiples = whole(plain)[-MOST_OPERANDS:], whole(plain, scaled=False)
    views = ((x, *each) for x in plain for each in gate_views(x, sizes))
    gates = distinct(views, values, scaled=False)[-MOST_GATES:]
    strengths = [gate for gate in gates if gate.view.shape[3] == 1]
    decays = distinct(_decay_views(gates), values, scaled=False)
    decays = [each for each in decays if each.sample.max() <= 0]
    for result, value in itertools.product(whole(mixed[::-1]), operands):
        for query, key in (
            itertools.product(operands, repeat=2) if _are_parallel(value, result) else ()
        ):
            bare = Match(sizes, result, {"query": query, "key": key, "value": value})
            matches = _matches(bare, multiples, strengths, decays)
            if first := next(matches, None):
                return itertools.chain([first], matches)
    return iter(())


def _with_states(
    match: Match, others: Iterator[Match], roots: list[Node], inputs: Values, states: list[Node]
) -> Match:
    """The first that explains the states too. Now the input that could be the first is not zero."""
    shape = (match.sizes.batch, match.sizes.heads, match.sizes.size, match.sizes.size)
    ends = [root.inputs[0] for root in roots if root.op == "output" and root.shape == shape]
    given = {}
    first_state = next((x for x in states if x.shape == shape), None)
    if not (first_state or ends):
        return match
    if first_state:
        inputs = {**inputs, first_state: torch.randn(shape)}
        given["state"] = inputs[first_state][-1:].double()
    values = values_of([match.result.view, *ends], inputs, ends)
    result = values[match.result.view][-1:]
    for each in itertools.chain([match], others):
        outputs, state = recurrence(each.samples() | given)
        if _factor(outputs, result) is not None:
            last_state = next((x for x in ends if _is_close(state, values[x][-1:])), None)
            match = replace(each, first_state=first_state, last_state=last_state)
            if last_state or not ends:
                break
    return match


def find_scan(roots: list[Node], inputs: Values, batch: int, steps: int) -> Match | None:
    def could_matter(x: Node) -> bool:
        width, rest = divmod(x.numel, batch * steps)
        return x.dtype.is_floating_point and (x.numel if rest else width) <= WIDEST

    def could_be_state(x: Node) -> bool:
        is_square = x.shape[2:] in [(size, size) for size in HEAD_SIZES]
        return x.dtype.is_floating_point and is_square and steps not in x.shape

    nodes, mixed = (
        [x for x in ordered(roots) if could_matter(x) and x not in roots],
        mixed_nodes(roots),
    )
    states = [x for x in inputs if could_be_state(x)]
    inputs = {x: torch.zeros_like(t) if x in states else t for x, t in inputs.items()}
    values = values_of(roots, inputs, set(nodes))
    unfit = mixed | parts_of_time(roots, steps)
    plain = [x for x in nodes if x not in unfit]
    results = [x for x in nodes if x in mixed and x.numel % (batch * steps) == 0]
    last_axes = {x.shape[-1] for x in results if x.shape}
    for width in dict.fromkeys(x.numel // (batch * steps) for x in reversed(results)):
        for size in (size for size in HEAD_SIZES if width % size == 0 and size in last_axes):
            matches = _search(Sizes(batch, steps, width // size, size), plain, results, values)
            if match := next(matches, None):
                return _with_states(match, matches, roots, inputs, states)
    return None
