"""Computes nodes with PyTorch: the definition of what each one means."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional

from ..tensors import COMPUTE_DTYPES, tensors_in
from .node import COMPARISONS, ELEMENTWISE, REDUCTIONS, Node, ordered
from .opaque import call_of
from .scans.recurrence import recurrence

_ATEN = torch.ops.aten
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "softplus": functional.softplus,
    "silu_slope": lambda x: _ATEN.silu_backward(torch.ones_like(x), x),
    "gelu_slope": lambda x: _ATEN.gelu_backward(torch.ones_like(x), x),
    "gelu_tanh_slope": lambda x: _ATEN.gelu_backward(torch.ones_like(x), x, approximate="tanh"),
    "not": torch.bitwise_not,
    "and": torch.bitwise_and,
    "or": torch.bitwise_or,
    "xor": torch.bitwise_xor,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "floor_div": torch.floor_divide,
    "cast": lambda x: x,
}


def _elementwise(op: str, dtype: torch.dtype, values: list[torch.Tensor]) -> torch.Tensor:
    if op not in COMPARISONS:
        # As PyTorch does, it rounds only the result to a narrow float.
        is_narrow = dtype.is_floating_point and dtype.itemsize < 4 and op != "cast"
        inner = torch.float32 if is_narrow else dtype
        values = [x if op == "where" and not i else x.to(inner) for i, x in enumerate(values)]
    function = _FUNCTIONS.get(op) or getattr(torch, op)
    return function(*values)


def _over_axes(function: Any, x: torch.Tensor, axes: list[int]) -> torch.Tensor:
    """Applies a function of the last axis."""
    last = list(range(x.ndim - len(axes), x.ndim))
    moved = x.movedim(axes, last)
    rows = function(moved.reshape(*moved.shape[: x.ndim - len(axes)], -1), -1)
    return torch.movedim(rows.reshape(moved.shape), last, axes)


def _norm(node: Node, given: dict[str, torch.Tensor]) -> torch.Tensor:
    x = given["x"].to(torch.promote_types(given["x"].dtype, torch.float32))
    if node.op == "layer_norm":
        x = x - x.mean(node["axes"], keepdim=True)
    x = x * torch.rsqrt(x.square().mean(node["axes"], keepdim=True) + node["eps"])
    return x * given.get("weight", 1) + given.get("bias", 0)


def _for_each_head(x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return wide.repeat_interleave(query.shape[1] // x.shape[1], 1)


def _scores(query: torch.Tensor, key: torch.Tensor, scale: float) -> torch.Tensor:
    return _for_each_head(query, query) @ _for_each_head(key, query).mT * scale


def _logits(node: Node, given: dict[str, torch.Tensor]) -> torch.Tensor:
    """Of an attention, with the sinks' column last."""
    query, key = given["query"], given["key"]
    score = given["score"] if "score" in given else _scores(query, key, node["scale"])
    wide = torch.promote_types(query.dtype, torch.float32)
    score = score.to(wide).expand(*query.shape[:3], key.shape[2])
    if "mask" in given:
        score = score.masked_fill(~given["mask"], -math.inf)
    if node["causal"]:
        score = score.masked_fill(torch.ones_like(score, dtype=torch.bool).triu(1), -math.inf)
    if "sinks" in given:
        score = torch.cat([score, given["sinks"][:, None, None].expand_as(score[..., :1])], -1)
    return score


def _weights(node: Node, given: dict[str, torch.Tensor]) -> torch.Tensor:
    score = _logits(node, given)
    weights = score.softmax(-1)
    if node["empty_rows"] != "nan":
        weights = weights.masked_fill(score.isneginf().all(-1, keepdim=True), 0)
    return weights[..., : given["key"].shape[2]]


def _attention(node: Node, given: dict[str, torch.Tensor]) -> torch.Tensor:
    return _weights(node, given) @ _for_each_head(given["value"], given["query"])


def _attention_gradient(node: Node, given: dict[str, torch.Tensor]) -> torch.Tensor:
    roles = ("query", "key", "value", "out", "upstream")
    query, key, value, out, g = (_for_each_head(given[role], given["query"]) for role in roles)
    weights = _weights(node, given)
    of_score = weights * (g @ value.mT - (g * out).sum(-1, keepdim=True))
    if node["of"] == "score":
        return of_score
    of_products = torch.where(weights != 0, of_score * given.get("slope", 1), 0) * float(
        node["scale"]
    )
    if node["of"] == "query":
        return of_products @ key
    each_head = of_products.mT @ query if node["of"] == "key" else weights.mT @ g
    return torch.unflatten(each_head, 1, (node.shape[1], -1)).sum(2)


def _by_role(node: Node, values: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    return dict(zip(node["roles"], values, strict=True))


def _moved(node: Node, x: torch.Tensor, values: list[torch.Tensor]) -> torch.Tensor | None:
    match node.op:
        case "output" | "update":
            return x
        case "reshape":
            return x.reshape(node.shape)
        case "expand":
            return x.expand(node.shape)
        case "permute":
            return x.permute(node["order"])
        case "slice":
            part = x.movedim(node["axis"], 0)[node["start"] :: node["step"]]
            return part[: node.shape[node["axis"]]].movedim(0, node["axis"])
        case "concat":
            return torch.cat(values, node["axis"])
        case "gather":
            return x.gather(node["axis"], values[1].long())
    return None


def _compute(node: Node, dtype: torch.dtype, values: list[torch.Tensor]) -> torch.Tensor:
    op, x = node.op, values[0]
    if op in ELEMENTWISE:
        return _elementwise(op, dtype, values)
    if (moved := _moved(node, x, values)) is not None:
        return moved
    if op in REDUCTIONS:
        return torch.as_tensor(getattr(torch, op)(x, node["axes"], keepdim=True))
    if op in ("softmax", "log_softmax"):
        return _over_axes(getattr(torch, op), x, node["axes"])
    if op in ("linear", "matmul"):
        return functional.linear(*values) if op == "linear" else x @ values[1]
    if op == "scores":
        return _scores(x, values[1], node["scale"])
    if op == "scan":
        return recurrence(_by_role(node, values))[0] * float(node["scale"])
    function = {"attention": _attention, "attention_gradient": _attention_gradient}.get(op, _norm)
    return function(node, _by_role(node, values))


def evaluate(
    roots: Sequence[Node], given: Mapping[Node, torch.Tensor], precise: bool = False
) -> list[torch.Tensor]:
    """`given` has the inputs, or any other nodes' values. `precise` makes all floats float64."""
    values = dict(given)
    device = next((x.device for x in given.values()), torch.device("cpu"))
    for node in ordered(roots, given):
        dtype = torch.float64 if precise and node.dtype in COMPUTE_DTYPES else node.dtype
        inputs = [values[x] for x in node.inputs]
        if node.op == "constant":
            exact = torch.float64 if dtype.is_floating_point else torch.int64
            result = torch.tensor(node.value, dtype=exact, device=device).expand(node.shape)
        elif node.op == "iota":
            result = torch.arange(node.numel, device=device)
        elif node.op == "attention_logsumexp":
            (attention,) = node.inputs
            operands = _by_role(attention, [values[x] for x in attention.inputs])
            result = _logits(attention, operands).logsumexp(-1, keepdim=True)
        elif node.op == "scan_state":
            (scan,) = node.inputs
            result = recurrence(_by_role(scan, [values[x] for x in scan.inputs]))[1]
        elif node.is_opaque:
            func, args, kwargs = call_of(node, inputs)
            result = tensors_in(func(*args, **kwargs))[node.attributes.get("result", 0)]
        else:
            result = _compute(node, dtype, inputs)
        values[node] = result if result.is_complex() else result.to(dtype)
    return [values[root] for root in roots]


def fold(node: Node) -> Any:
    """The number that an elementwise node of constants holds."""
    numbers = [x.with_inputs((), ()) for x in node.inputs]
    return evaluate([node.with_inputs(numbers, ())], {}, precise=True)[0].item()
