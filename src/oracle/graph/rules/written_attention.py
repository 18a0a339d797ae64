"""Recognizes `softmax(f(query @ key^T)) @ value`."""

import math
from dataclasses import dataclass, replace

from ...tensors import COMPUTE_DTYPES
from .. import build
from ..node import ELEMENTWISE, Node, cone, constant
from . import masks
from .attention import Attention, batch_and_heads, with_four_axes

Users = dict[Node, set[Node]]


def _matrices(product: Node) -> tuple[Node, Node]:
    """The operands, both with the axis that is summed over last."""
    a, b = product.inputs[:2]
    return a, b if product.op == "linear" else build.transpose(b)


def _is_product(node: Node) -> bool:
    return node.op in ("matmul", "linear") and len(node.inputs) == 2 and node.ndim > 1


def _skip_copies(x: Node, path: list[Node]) -> Node:
    while x.dtype in COMPUTE_DTYPES and (
        x.op == "cast" or (x.op == "reshape" and x.inputs[0].shape[-1:] == x.shape[-1:])
    ):
        path.append(x)
        x = x.inputs[0]
    return x


def _score_path(score: Node) -> list[Node]:
    """The one product in `score`, and then all that is computed from it."""
    inside, edge = cone(score, ELEMENTWISE | {"reshape"})
    products = [x for x in edge if _is_product(x) and x.numel == score.numel]
    path = products if len(products) == 1 else []
    for node in inside:
        if any(x in path for x in node.inputs):
            path.append(node)
    return path if all(x.shape[-1:] == score.shape[-1:] for x in path) else []


def _score_on(path: list[Node], scores: Node) -> Node:
    """The same arithmetic on `scores`, at its shape and precision."""
    done = {path[0]: scores}
    for node in path[1:]:
        inputs = [
            done.get(x) or build.reshape(build.expand(x, node.shape), scores.shape)
            for x in node.inputs
        ]
        is_float = node.dtype in COMPUTE_DTYPES
        if node.op == "reshape" or (
            node.op == "cast" and is_float and inputs[0].dtype == scores.dtype
        ):
            done[node] = inputs[0]
        else:
            done[node] = Node(
                node.op, scores.dtype if is_float else node.dtype, scores.shape, inputs
            )
            done[node].source = node.source
    return done[path[-1]]


def _sinks(column: Node, shape: tuple[int, ...]) -> Node | None:
    column = masks.sunk(build.reshape(column, (*shape[:3], 1)))
    column = column.inputs[0] if column.op == "expand" else column
    if column.op == "constant":
        return constant(column.value, column.dtype, [shape[1]])
    if column.numel != column.shape[1]:
        return None
    return build.expand(build.reshape(column, [column.numel]), [shape[1]])


@dataclass
class _Weights:
    """How the attention's weights come from its scores."""

    path: list[Node]  # The nodes between, which the attention replaces.
    score: Node
    sink_column: Node | None = None
    empty_rows: str = "nan"


def _is_emptiness(condition: Node, score: Node) -> bool:
    if condition.op != "eq" or condition.inputs[1].value != -math.inf:
        return False
    return condition.inputs[0] == build.reduce("amax", score, -1)


def _weights(x: Node) -> _Weights | None:
    path: list[Node] = []
    x = outer = _skip_copies(x, path)
    drops_column = x.op == "slice" and (x["axis"], x["start"], x["step"]) == (x.ndim - 1, 0, 1)
    if drops_column or (x.op == "where" and x.inputs[1].value == 0):
        path.append(x)
        x = _skip_copies(x.inputs[0 if drops_column else 2], path)
    if x.op != "softmax" or x["axes"] != [x.ndim - 1]:
        return None
    path.append(x)
    score = x.inputs[0]
    if outer.op == "where":
        condition = outer.inputs[0]
        path += [condition, *condition.inputs[:1]]
        return (
            _Weights(path, score, empty_rows="zeros") if _is_emptiness(condition, score) else None
        )
    if not drops_column:
        return _Weights(path, score)
    joined = _skip_copies(score, path)
    if joined.op != "concat" or [x.shape[-1] for x in joined.inputs] != [outer.shape[-1], 1]:
        return None
    return _Weights([*path, joined], joined.inputs[0], joined.inputs[1])


def written_attention(node: Node, users: Users) -> Node | None:
    if not _is_product(node) or not (weights := _weights(node.inputs[0])):
        return None
    arithmetic = _score_path(weights.score)
    path, shape = weights.path + arithmetic, node.inputs[0].shape
    if not arithmetic or any(users[x] - {*path, node} for x in path):
        return None
    product = arithmetic[0]
    if product.shape[-2:] != shape[-2:] or node.shape[:-1] != shape[:-1]:
        return None

    # Batch and heads may be merged for the products, and apart only for a bias.
    fullest = max((x.shape for x in path if x.shape[-2:] == shape[-2:]), key=len)
    target = batch_and_heads(fullest[:-2])
    query, key = (with_four_axes(x, product.shape[:-2], target) for x in _matrices(product))
    value = with_four_axes(build.transpose(_matrices(node)[1]), node.shape[:-2], target)
    made = Attention(node.dtype, query, key, value, 1.0, empty_rows=weights.empty_rows)
    made = replace(made, score=_score_on(arithmetic, made.scores))
    if weights.sink_column is not None:
        made = replace(made, sinks=_sinks(weights.sink_column, made.scores.shape))
        if made.sinks is None:
            return None
    return build.reshape(made.node(), node.shape)
