"""Folds constants and drops what does nothing, among elementwise nodes."""

import functools
import itertools

import torch

from ...tensors import COMPUTE_DTYPES
from .. import build
from ..interpreter import fold
from ..node import ELEMENTWISE, Node, apply, broadcast, constant

_MIRRORED = {op: op for op in ("add", "mul", "maximum", "minimum", "and", "or", "xor", "eq", "ne")}
_MIRRORED |= {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_IDENTITIES = {("add", 0), ("sub", 0), ("mul", 1), ("div", 1), ("pow", 1), ("or", 0), ("xor", 0)}
_POWERS = {0.5: "sqrt", -0.5: "rsqrt", -1: "reciprocal"}
_LOGIC = {"where", "cast", "not", "and", "or", "xor"}
_ON_BOOLS = {"mul": "and", "minimum": "and", "maximum": "or"}


def holds_exactly(wide: torch.dtype, narrow: torch.dtype) -> bool:
    if narrow in (torch.bool, wide):
        return True
    if wide in COMPUTE_DTYPES:
        return wide.itemsize > narrow.itemsize and not narrow.is_complex
    return wide == torch.int64 and not (narrow.is_floating_point or narrow.is_complex)


def uncast(x: Node) -> Node:
    """Without the casts that only widen a float."""
    while x.op == "cast" and x.inputs[0].dtype in COMPUTE_DTYPES:
        if not holds_exactly(x.dtype, x.inputs[0].dtype):
            break
        x = x.inputs[0]
    return x


def _unexpanded(node: Node) -> Node | None:
    """Leaves repeating to broadcasts, so that the work is done at the smallest shape."""
    inputs = [
        x.inputs[0] if x.op == "expand" else constant(x.value, x.dtype) if x.op == "constant" else x
        for x in node.inputs
    ]
    if inputs == list(node.inputs):
        return None
    small = node.with_inputs(inputs, broadcast(*(x.shape for x in inputs)))
    return build.expand(small, node.shape)


def _choice(x: Node) -> tuple[Node, Node, Node] | None:
    """For a node that is one of two constants: the condition, and those."""
    if x.op == "where" and x.inputs[1].op == x.inputs[2].op == "constant":
        return x.inputs[0], build.cast(x.inputs[1], x.dtype), build.cast(x.inputs[2], x.dtype)
    flag = x.inputs[0] if x.op == "cast" else x
    if flag.dtype == torch.bool:
        return flag, constant(1, x.dtype), constant(0, x.dtype)
    return None


def _as_one_choice(node: Node) -> Node | None:
    """`(1 - mask) * -1e9` is `where(mask, 0, -1e9)`, and a product of masks is their `and`."""
    varying = list(dict.fromkeys(x for x in node.inputs if x.op != "constant"))
    choices = [choice for x in varying if (choice := _choice(x))]
    is_plain = node.op in _LOGIC and all(x.dtype == torch.bool for x in varying)
    if is_plain or len(choices) != len(varying) or len(choices) > 2:
        return None
    outcomes: dict[Node, list[Node]] = {}
    for picks in itertools.product((1, 2), repeat=len(choices)):
        values = {x: choice[pick] for x, choice, pick in zip(varying, choices, picks, strict=True)}
        result = node.with_inputs([values.get(x, x) for x in node.inputs], ())
        terms = [c[0] if pick == 1 else ~c[0] for c, pick in zip(choices, picks, strict=True)]
        outcome = constant(fold(result), node.dtype)
        outcomes.setdefault(outcome, []).append(functools.reduce(Node.__and__, terms))
    (rare, conditions), *others = sorted(outcomes.items(), key=lambda item: len(item[1]))
    if len(others) != 1 or len(conditions) != 1:
        return None
    return build.expand(build.where(conditions[0], rare, others[0][0]), node.shape)


def _where(node: Node, condition: Node, a: Node, b: Node) -> Node | None:
    if condition.op == "constant" or a == b:
        return build.like(a if condition.value else b, node)
    if condition.op == "not":
        return node.with_inputs([condition.inputs[0], b, a])
    if (a.value, b.value) in ((1, 0), (0, 1)):
        return build.like(condition if a.value else ~condition, node)
    if node.dtype == torch.bool and b.op == "constant":
        return ~condition | a if b.value else condition & a
    if node.dtype == torch.bool and a.op == "constant":
        return condition | b if a.value else ~condition & b
    return None


def _not(x: Node) -> Node | None:
    if x.op == "not":
        return x.inputs[0]
    if x.op in ("and", "or") and x.dtype == torch.bool:
        return apply("or" if x.op == "and" else "and", ~x.inputs[0], ~x.inputs[1])
    # A NaN is neither less nor greater.
    if x.op in ("eq", "ne") or (
        x.op in _NEGATED and not any(y.dtype.is_floating_point for y in x.inputs)
    ):
        return Node(_NEGATED[x.op], x.dtype, x.shape, x.inputs)
    return None


def _binary(node: Node, a: Node, b: Node) -> Node | None:
    if a.op == "constant" and node.op in _MIRRORED:
        return Node(_MIRRORED[node.op], node.dtype, node.shape, [b, a])
    if node.dtype == torch.bool and node.op in _ON_BOOLS:
        return apply(_ON_BOOLS[node.op], a, b)
    if (node.op, b.value) in _IDENTITIES:
        return build.like(a, node)
    if node.op == "div" and a.value == 1:
        return apply("reciprocal", build.like(b, node))
    if node.op == "pow" and b.value in (2, 3, *_POWERS):
        x = build.like(a, node)
        return x * x if b.value == 2 else x * x * x if b.value == 3 else apply(_POWERS[b.value], x)
    return None


def simplify_elementwise(node: Node) -> Node | None:
    if node.op not in ELEMENTWISE or node.dtype.is_complex:
        return None
    x = node.inputs[0]
    if all(y.op == "constant" for y in node.inputs):
        return constant(fold(node), node.dtype, node.shape)
    if simpler := _unexpanded(node):
        return simpler
    if node.op == "cast" and x.dtype == node.dtype:
        return x
    if node.op == "cast" and x.op == "cast" and holds_exactly(x.dtype, x.inputs[0].dtype):
        return build.cast(x.inputs[0], node.dtype)
    if node.op == "where":
        return _where(node, *node.inputs) or _as_one_choice(node)
    if node.op == "not":
        return _not(x)
    if node.op == "reciprocal" and x.op == "sqrt":
        return apply("rsqrt", x.inputs[0])
    return (_binary(node, *node.inputs) if len(node.inputs) == 2 else None) or _as_one_choice(node)
