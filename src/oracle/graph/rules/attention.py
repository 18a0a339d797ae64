"""Makes `attention` nodes, and brings them to one form."""

import math
from dataclasses import dataclass, replace

import torch

from ...tensors import COMPUTE_DTYPES
from .. import build
from ..node import ELEMENTWISE, Node, Shape, cone, substitute
from . import masks
from .algebra import uncast
from .views import under_views, without_repeats


@dataclass(frozen=True)
class Attention:
    dtype: torch.dtype
    query: Node
    key: Node
    value: Node
    scale: float
    score: Node | None = None
    mask: Node | None = None
    sinks: Node | None = None
    causal: bool = False
    empty_rows: str = "zeros"

    @staticmethod
    def of(node: Node) -> "Attention":
        fields = dict(node.attributes)
        fields.update(zip(fields.pop("roles"), node.inputs, strict=True))
        return Attention(node.dtype, **fields)

    @property
    def scores(self) -> Node:
        dtype = torch.float64 if self.query.dtype == torch.float64 else torch.float32
        shape = (*self.query.shape[:3], self.key.shape[2])
        return Node("scores", dtype, shape, [self.query, self.key], {"scale": self.scale})

    def node(self) -> Node:
        roles = ("query", "key", "value", "score", "mask", "sinks")
        inputs = {role: x for role in roles if (x := getattr(self, role)) is not None}
        if self.score == self.scores:
            del inputs["score"]
        can_be_empty = "sinks" not in inputs and ("score" in inputs or "mask" in inputs)
        attributes = {
            "roles": list(inputs),
            "scale": self.scale,
            "causal": self.causal,
            "empty_rows": self.empty_rows if can_be_empty else "zeros",
        }
        shape = (*self.query.shape[:3], self.value.shape[3])
        return Node("attention", self.dtype, shape, list(inputs.values()), attributes)

    def with_operands(self, query: Node, key: Node, scale: float) -> "Attention":
        other = replace(self, query=query, key=key, scale=scale)
        if self.score is None or other.scores == self.scores:
            return other
        return replace(other, score=substitute([self.score], {self.scores: other.scores})[0])


def batch_and_heads(leading: Shape) -> tuple[int, int]:
    """The first of two or more leading axes is the batch. The others are heads."""
    return (leading[0], math.prod(leading[1:])) if len(leading) > 1 else (1, math.prod(leading))


def with_four_axes(x: Node, leading: Shape, target: tuple[int, int]) -> Node:
    x = build.with_rank(x, len(leading) + 2)
    return build.reshape(build.expand(x, leading + x.shape[-2:]), target + x.shape[-2:])


def scaled_dot_product(
    shape: Shape, query: Node, key: Node, value: Node, mask: Node | None, causal: bool, scale: float
) -> Node:
    leading = shape[:-2]

    def of_heads(x: Node) -> Node:
        own = (*leading[:-1], x.shape[-3]) if x.ndim > 2 and x.shape[-3] > 1 else leading
        return with_four_axes(x, own, batch_and_heads(own))

    query, key, value = map(of_heads, (query, key, value))
    made = Attention(query.dtype, query, key, value, float(scale), causal=causal)
    if mask is not None:
        mask = of_heads(mask)
        is_bias = mask.dtype != torch.bool
        made = replace(made, score=made.scores + mask) if is_bias else replace(made, mask=mask)
    return build.reshape(made.node(), shape)


def _factor(x: Node) -> float | None:
    """By which a node multiplies its first input, if that is a positive constant."""
    if x.op in ("mul", "div") and 0 < (x.inputs[1].value or 0) < math.inf:
        return float(x.inputs[1].value if x.op == "mul" else 1 / x.inputs[1].value)
    return None


def _bare(x: Node, scaled: bool) -> tuple[Node, float]:
    """Without widening casts and, if it may be `scaled`, constant factors."""
    inner, same_view = under_views(x)
    if uncast(inner) != inner:
        return _bare(same_view(uncast(inner)), scaled)
    if scaled and (factor := _factor(inner)) and inner.inputs[0].dtype == inner.dtype:
        rest, more = _bare(same_view(inner.inputs[0]), scaled)
        return rest, factor * more
    return x, 1.0


def _with_bare_operands(old: Attention) -> Attention:
    (query, first), (key, second) = _bare(old.query, True), _bare(old.key, True)
    value = _bare(old.value, False)[0]
    if not query.dtype == key.dtype == value.dtype:
        query, key, value, first, second = old.query, old.key, old.value, 1, 1
    fewer_keys, fewer_values = without_repeats(key, 1), without_repeats(value, 1)
    if fewer_keys.shape[1] == fewer_values.shape[1]:
        key, value = fewer_keys, fewer_values
    return replace(old, value=value).with_operands(query, key, old.scale * first * second)


def _with_scale_from_score(old: Attention) -> Attention:
    inside = cone(old.score, ELEMENTWISE)[0] if old.score else []
    users = [x for x in inside if old.scores in x.inputs]
    if old.score is None or len(users) != 1 or not (factor := _factor(users[0])):
        return old
    new = replace(old, scale=old.scale * factor)
    return replace(new, score=substitute([old.score], {users[0]: new.scores})[0])


def _with_plain_mask(old: Attention) -> Attention:
    counts = old.scores.shape[2:]
    terms = [] if old.mask is None else [old.mask]
    score, causal = old.score, old.causal
    if score is not None:
        known = [masks.causal_term(*counts)] if causal else []
        terms, score = masks.split_score(masks.sunk(score), known + terms)
        terms, score = terms[len(known) :], masks.sunk(score)
    kept = []
    for term in (t for x in terms for t in masks.conjuncts(masks.sunk(build.with_rank(x, 4)))):
        limit = masks.last_visible_key(term)
        causal |= limit == (1, 0)
        if limit not in ((1, 0), (0, counts[1] - 1)) and term not in kept:
            kept.append(term)
    return replace(old, score=score, mask=masks.conjunction(kept), causal=causal)


def simplify_attention(node: Node) -> Node | None:
    if node.op == "cast" and node.dtype in COMPUTE_DTYPES:
        inner, same_view = under_views(node.inputs[0])
        if inner.op == "attention" and inner.inputs[0].dtype == node.dtype != inner.dtype:
            return same_view(replace(Attention.of(inner), dtype=node.dtype).node())
    if node.op != "attention":
        return None
    return _with_plain_mask(_with_scale_from_score(_with_bare_operands(Attention.of(node)))).node()
