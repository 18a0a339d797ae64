"""Matrix products and attention."""

import math
import string
from typing import Any

import torch

from .. import build
from ..build import cast, permute, reduce, reshape, unsqueeze, widened
from ..node import Node, Untraceable
from ..rules.attention import scaled_dot_product
from .registry import lowers, require

Labelled = tuple[Node, str]


@lowers("matmul", "mm", "bmm", "mv", "linalg_matmul", "_int_mm")
def _matmul(out: Node, a: Node, b: Node, *_: Any) -> Node:
    require(not out.dtype.is_complex)
    a, b = cast(a, out.dtype), cast(b, out.dtype)
    if a.ndim == b.ndim == 1:
        return _dot(out, a, b)
    product = build.matmul(build.with_rank(a, 2) if a.ndim == 1 else a, _as_matrix(b))
    return reshape(product, out.shape)


def _as_matrix(x: Node) -> Node:
    return unsqueeze(x, 1) if x.ndim == 1 else x


@lowers("dot", "linalg_vecdot")
def _dot(out: Node, a: Node, b: Node, dim: int = -1) -> Node:
    require(not out.dtype.is_complex)
    product = widened(a) * widened(b) if out.dtype.is_floating_point else a * b
    return reduce("sum", product, dim, keep=False)


@lowers("linear")
def _linear(out: Node, x: Node, weight: Node, bias: Node | None = None) -> Node:
    require(weight.ndim == 2 and not out.dtype.is_complex)
    if bias is None or bias.shape == weight.shape[:1]:
        return build.linear(x, weight, bias)
    return build.linear(x, weight) + bias


@lowers("addmm", "baddbmm", "addmv")
def _addmm(out: Node, base: Node, a: Node, b: Node, beta: float = 1, alpha: float = 1) -> Node:
    require(out.dtype.is_floating_point)
    product = _matmul(out, a, b) * alpha
    return product + base * beta if beta else product


@lowers("outer", "ger")
def _outer(out: Node, a: Node, b: Node) -> Node:
    return unsqueeze(a, 1) * b


@lowers("_scaled_mm")
def _scaled_mm(
    out: Node, a: Node, b: Node, left: Node, right: Node, bias: Node | None = None, *rest: Any
) -> Node:
    """With a scale for each tensor, or for each row and column."""
    require(left.numel == 1 or left.shape == (out.shape[0], 1))
    require(right.numel == 1 or right.shape == (1, out.shape[1]))
    require(not any(isinstance(x, Node) for x in rest) and a.shape[1] * 2 != b.shape[0])
    product = build.matmul(cast(a, torch.float32), cast(b, torch.float32)) * left * right
    return product if bias is None else product + bias


def _arranged(operand: Labelled, groups: list[str]) -> Node:
    """One axis for each group of labels, of size 1 where the operand has none of them."""
    x, labels = operand
    order = [labels.index(label) for label in "".join(groups) if label in labels]
    sizes = dict(zip(labels, x.shape, strict=True))
    return reshape(permute(x, order), [math.prod(sizes.get(c, 1) for c in g) for g in groups])


def _summed(operand: Labelled, needed: str) -> Labelled:
    x, labels = operand
    axes = [i for i, label in enumerate(labels) if label not in needed]
    kept = "".join(label for label in labels if label in needed)
    return (reduce("sum", x, axes, keep=False), kept) if axes else operand


def _contracted(a: Labelled, b: Labelled, needed: str) -> Labelled:
    a, b = _summed(a, needed + b[1]), _summed(b, needed + a[1])
    inner = "".join(label for label in a[1] if label not in needed)
    outer = [label for label in dict.fromkeys(needed) if label in a[1] + b[1]]
    if not inner:
        return _arranged(a, outer) * _arranged(b, outer), "".join(outer)
    sizes = {c: n for x, labels in (a, b) for c, n in zip(labels, x.shape, strict=True) if n != 1}
    require(all(a[0].shape[a[1].index(c)] == b[0].shape[b[1].index(c)] for c in inner))
    if outer and outer[-1] not in b[1] and any(label not in a[1] for label in outer):
        a, b = b, a
    row = "".join(label for label in outer if label not in b[1])[-1:]
    column = "".join(label for label in outer if label not in a[1])
    # The axes of a weight merge into one. In a batch, all but the last are batch axes too.
    column = column[-1:] if any(c in a[1] and c in b[1] for c in outer) else column
    leading = [label for label in outer if label not in row + column]
    product = build.matmul(
        _arranged(a, [*leading, row, inner]), _arranged(b, [*leading, inner, column])
    )
    labels = "".join(leading) + row + column
    return reshape(product, [sizes.get(label, 1) for label in labels]), labels


@lowers("einsum")
def _einsum(out: Node, equation: str, operands: list[Node], path: Any = None) -> Node:
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [
        x.ndim - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)
    ]
    dots = string.digits[: max(hidden)]
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    result = result.replace("...", dots)
    require(all(len(set(term)) == len(term) for term in terms) and not out.dtype.is_complex)
    current = operands[0], terms[0]
    for i in range(1, len(terms)):
        current = _contracted(current, (operands[i], terms[i]), result + "".join(terms[i + 1 :]))
    return _arranged(_summed(current, result), list(result))


@lowers("scaled_dot_product_attention")
def _attention(
    out: Node,
    query: Node,
    key: Node,
    value: Node,
    mask: Node | None = None,
    dropout: float = 0,
    causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Node:
    if dropout:
        raise Untraceable("it draws random numbers for dropout")
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return scaled_dot_product(out.shape, query, key, value, mask, causal, scale)
