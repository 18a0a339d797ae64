"""Finds out which keys an attention hides, from the arithmetic on its scores."""

import functools
import math
from collections import Counter
from collections.abc import Callable

import torch

from .. import build
from ..interpreter import evaluate
from ..node import ELEMENTWISE, VIEWS, Node, cone, ordered, rewrite
from .algebra import simplify_elementwise
from .views import only_adds_unit_axes, simplify_view, sink_view

QUERY, KEY = -2, -1
_ONE = 0  # In a linear form, the term that has no axis.
# The lowest float16. Beside a visible score, the exponential of anything lower is zero.
_HUGE = -65504
_MOST_CHECKED = 1 << 24


def sunk(root: Node) -> Node:
    """As elementwise nodes over views of iotas and of loaded values."""

    def rule(node: Node) -> Node | None:
        return simplify_view(node) or simplify_elementwise(node) or sink_view(node)

    edge = cone(root, ELEMENTWISE | VIEWS | {"iota"})[1]
    return rewrite([root], rule, frozen=edge)[0]


def conjuncts(mask: Node) -> list[Node]:
    if mask.op == "and":
        return list(dict.fromkeys(conjuncts(mask.inputs[0]) + conjuncts(mask.inputs[1])))
    if mask.op == "expand":
        return conjuncts(mask.inputs[0])
    return [] if mask.value == 1 else [mask]


def conjunction(terms: list[Node]) -> Node | None:
    return functools.reduce(Node.__and__, terms) if terms else None


def depends_on_indices_alone(mask: Node) -> bool:
    return all(x.op in ("iota", "constant") for x in cone(mask, ELEMENTWISE | VIEWS)[1])


def axis_counted(node: Node) -> int | None:
    """From the end, if the node is an iota along it."""
    if node.op == "iota":
        return KEY
    if only_adds_unit_axes(node) and node.inputs[0].op == "iota":
        return node.shape.index(node.numel) - node.ndim
    return None


def _linear_form(node: Node) -> Counter[int] | None:
    if axis := axis_counted(node):
        return Counter({axis: 1})
    if node.op == "constant":
        return Counter({_ONE: int(node.value)}) if float(node.value).is_integer() else None
    if node.op not in ("add", "sub", "neg", "cast") or node.dtype.itemsize < 4:
        return None
    signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,), "cast": (1,)}[node.op]
    total: Counter[int] = Counter()
    for sign, x in zip(signs, node.inputs, strict=True):
        if (form := _linear_form(x)) is None:
            return None
        total.update({axis: sign * factor for axis, factor in form.items()})
    return total


def last_visible_key(term: Node) -> tuple[int, int] | None:
    """(a, b), if the term says `key <= a * query + b`."""
    if term.op not in ("le", "lt", "ge", "gt"):
        return None
    low, high = term.inputs if term.op in ("le", "lt") else reversed(term.inputs)
    form = _linear_form(Node("sub", torch.int64, term.shape, [high, low]))
    if form is None or form[KEY] != -1 or any(n for axis, n in form.items() if axis < QUERY):
        return None
    return form[QUERY], form[_ONE] - (term.op in ("lt", "gt"))


def visible_at(mask: Node, queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor | None:
    """A mask of indices alone at those, which broadcast. None if it must be worked out whole."""
    places = {QUERY: queries, KEY: keys}
    given = {x: places[a] for x in ordered([mask]) if (a := axis_counted(x)) in places}
    if any(x.op not in ELEMENTWISE and max(x.shape[-2:], default=1) > 1 and x.op != "iota"
           for x in ordered([mask], given)):  # fmt: skip
        return None
    visible = evaluate([mask], given)[0]
    return visible & torch.ones((queries + keys).shape, dtype=torch.bool, device="cpu")


def _no_row_is_empty(mask: Node, query_count: int, key_count: int) -> bool:
    queries = torch.arange(query_count, device="cpu")[:, None]
    likely = [queries * 0, queries, queries + key_count - query_count, queries * 0 + key_count]
    attempts = [torch.cat(likely, 1).clamp(0, key_count - 1)]
    if mask.numel <= _MOST_CHECKED:
        attempts.append(torch.arange(key_count, device="cpu"))
    seen = (visible_at(mask, queries, keys) for keys in attempts)
    return any(visible is not None and bool(visible.any(-1).all()) for visible in seen)


def _split(x: Node, hides: Callable[[float], bool]) -> tuple[list[Node], Node]:
    """The conditions under which `x` does not hide a key, and its value under them."""
    if x.op == "where":
        condition, a, b = x.inputs
        for shown, other, term in ((a, b, condition), (b, a, ~condition)):
            if other.op == "constant" and hides(other.value):
                terms, rest = _split(shown, hides)
                return [*terms, term], build.like(rest, x)
    is_scaling = x.op in ("mul", "div") and (x.inputs[1].value or 0) > 0 and not hides(_HUGE)
    if x.op in ("add", "cast", "expand") or is_scaling:
        parts = [_split(y, hides) for y in x.inputs]
        return [t for terms, _ in parts for t in terms], x.with_inputs([rest for _, rest in parts])
    return [], x


def split_score(score: Node, terms: list[Node]) -> tuple[list[Node], Node]:
    """Moves what hides keys from a sunk score to the terms of the mask."""
    found, rest = _split(score, lambda value: value <= _HUGE)
    # A row of finite scores has weights even if all are huge, so one key must be left to outweigh.
    if (
        (mask := conjunction(terms + found))
        and depends_on_indices_alone(mask)
        and all((x.value or 0) > _HUGE for x in cone(sunk(rest), ELEMENTWISE | VIEWS)[1])
        and (not found or _no_row_is_empty(sunk(mask), *score.shape[-2:]))
    ):
        return terms + found, rest
    found, rest = _split(score, lambda value: value == -math.inf)
    return terms + found, rest


def causal_term(query_count: int, key_count: int) -> Node:
    keys, queries = build.iota(key_count), build.iota(query_count)
    return build.along(keys, KEY, 4) <= build.along(queries, QUERY, 4)
