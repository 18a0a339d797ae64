"""Nodes for the operators that the graph has no word for, and the way back to the call."""

from typing import Any

import torch

from ..tensors import dtype_name
from .node import Node, Untraceable

RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}

# Where a tensor lives and how it is laid out is no part of its value.
_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "cudnn_enable"}
_OWN_ATTRIBUTES = {"roles", "overload", "result"}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, torch.dtype):
        return dtype_name(value)
    if value is None or isinstance(value, int | float | str):
        return value
    raise Untraceable(f"it passes a {type(value).__name__} to an operator")


def opaque_nodes(func: Any, arguments: dict[str, Any], results: list[torch.Tensor]) -> list[Node]:
    """One node for each result. `arguments` has nodes in place of tensors."""
    inputs: dict[str, Node] = {}
    attributes: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, Node):
            inputs[name] = value
        elif isinstance(value, list | tuple) and any(isinstance(item, Node) for item in value):
            inputs |= {f"{name}.{i}": item for i, item in enumerate(value) if item is not None}
        elif name not in _PLACEMENT:
            attributes[name] = _plain(value)
    attributes["roles"] = list(inputs)
    if func._overloadname != "default":
        attributes["overload"] = func._overloadname
    op = f"{func.namespace}.{func.overloadpacket.__name__}"
    return [
        Node(op, t.dtype, t.shape, list(inputs.values()), attributes | ({"result": i} if i else {}))
        for i, t in enumerate(results)
    ]


def call_of(node: Node, tensors: list[torch.Tensor]) -> tuple[Any, list[Any], dict[str, Any]]:
    """The operator, and its arguments with these tensors for the node's inputs."""
    namespace, name = node.op.split(".")
    packet = getattr(getattr(torch.ops, namespace), name)
    func = getattr(packet, node.attributes.get("overload", "default"))
    values = {k: v for k, v in node.attributes.items() if k not in _OWN_ATTRIBUTES}
    for role, tensor in zip(node["roles"], tensors, strict=True):
        name, _, place = role.partition(".")
        if place:
            items = values.setdefault(name, [])
            items += [None] * (int(place) - len(items)) + [tensor]
        else:
            values[name] = tensor
    args, kwargs = [], {}
    for declared in func._schema.arguments:
        value = values.get(declared.name, declared.default_value)
        if isinstance(value, str) and "ScalarType" in str(declared.real_type):
            value = getattr(torch, value)
        if not declared.kwarg_only:
            args.append(value)
        elif declared.name in values:
            kwargs[declared.name] = value
    return func, args, kwargs
