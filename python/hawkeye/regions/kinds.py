"""What a node of Dynamo's graph does, as far as cutting regions cares."""

import inspect
import operator
from enum import Enum, auto
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves


class Kind(Enum):
    VIEW = auto()  # Other coordinates for the same elements, though `reshape` may copy them.
    POINTWISE = auto()
    JOIN = auto()
    REDUCTION = auto()  # Along the last axis.
    PRODUCT = auto()
    ATTENTION = auto()
    SIZE = auto()
    PURE = auto()  # Stays outside every region, but a region's nodes may move past it.
    BARRIER = auto()  # Has an effect, or is unknown: nothing moves past it.


_NAMES = {
    Kind.VIEW: "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze transpose t "
    "permute swapaxes movedim expand expand_as narrow select chunk split unbind detach",
    Kind.POINTWISE: "to type type_as float half bfloat16 contiguous dropout masked_fill where "
    "truediv gelu silu softplus hardswish hardsigmoid leaky_relu elu mish",
    Kind.JOIN: "cat concat stack repeat repeat_interleave",
    Kind.REDUCTION: "mean sum amax amin var logsumexp softmax log_softmax layer_norm rms_norm",
    Kind.PRODUCT: "linear matmul mm addmm bmm",
    Kind.ATTENTION: "scaled_dot_product_attention",
    Kind.PURE: "and_ or_ invert getitem getattr long int bool tensor",
    # Their schemas hide that they write to an argument.
    Kind.BARRIER: "batch_norm instance_norm embedding_bag",
}
_KIND_OF_NAME = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_MAY_DO_NOTHING = ("to", "type", "type_as", "float", "half", "bfloat16", "contiguous", "dropout")
# As some versions of Dynamo record them.
_COMPARISONS = {f"__{name}__": name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_FLOATS = (torch.float32, torch.float16, torch.bfloat16)
_IN_REGIONS = (Kind.VIEW, Kind.POINTWISE, Kind.JOIN, Kind.REDUCTION, Kind.PRODUCT, Kind.ATTENTION)


def value_of(node: Node) -> Any:
    return node.meta.get("example_value")


def name_of(node: Node) -> str:
    name = node.target if isinstance(node.target, str) else getattr(node.target, "__name__", "")
    return _COMPARISONS.get(name, name)


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def is_static(node: Node) -> bool:
    return all(type(size) is int for tensor in tensors_of(node) for size in tensor.shape)


def shares_memory(a: Any, b: Any) -> bool:
    return isinstance(a, torch.Tensor) and a.untyped_storage() is b.untyped_storage()


def argument(node: Node, position: int, name: str, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else node.kwargs.get(name, default)


def _named_arguments(node: Node) -> dict[str, Any]:
    if not inspect.isfunction(node.target):
        return dict(node.kwargs)
    bound = inspect.signature(node.target).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return bound.arguments


def _has_effect(node: Node, name: str) -> bool:
    given = _named_arguments(node)
    if given.get("out") is not None or given.get("max_norm") is not None:
        return True
    if name == "dropout":
        return bool(argument(node, 2, "training", True) and argument(node, 1, "p", 0.5))
    if name == "scaled_dot_product_attention":
        return bool(argument(node, 4, "dropout_p", 0))
    return bool(given.get("inplace"))


def _kind_by_schema(name: str) -> Kind:
    packet = None if name.endswith("_") else getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return Kind.BARRIER
    tags = {tag for overload in packet.overloads() for tag in getattr(packet, overload).tags}
    if torch.Tag.nondeterministic_seeded in tags:
        return Kind.BARRIER
    # Some overloads of these reduce.
    return (
        Kind.POINTWISE if torch.Tag.pointwise in tags and name not in ("max", "min") else Kind.PURE
    )


def _is_pytorchs(node: Node) -> bool:
    if node.op == "call_method":
        return hasattr(torch.Tensor, name_of(node))
    homes = (torch, torch.nn.functional, operator, torch.Tensor)
    return node.target is getattr or any(
        getattr(home, name_of(node), None) is node.target for home in homes
    )


def _reduces_rows(node: Node, name: str) -> bool:
    if name in ("layer_norm", "rms_norm"):
        return True
    axes, last = argument(node, 1, "dim"), value_of(node.all_input_nodes[0]).ndim - 1
    return tree_leaves(axes) in ([-1], [last])


def _fits_a_kernel(node: Node, kind: Kind) -> bool:
    results = tensors_of(node)
    operands = [tensor for each in node.all_input_nodes for tensor in tensors_of(each)]
    if not results or len({tensor.device for tensor in results + operands}) > 1:
        return False
    # Integers mean something, such as an index, that a region's random inputs would not.
    return all(tensor.dtype in _FLOATS or kind is Kind.VIEW for tensor in results) and all(
        tensor.dtype in (*_FLOATS, torch.bool) and tensor.ndim <= 8 and 0 not in hint(tensor.shape)
        for tensor in results + operands
    )


def hint(sizes: Any) -> tuple[int, ...]:
    """The sizes in the call that is being compiled. Unlike `int`, this adds no guard."""
    return tuple(size.node.hint if isinstance(size, torch.SymInt) else size for size in sizes)


def _is_ordinary(node: Node) -> bool:
    tensors = [tensor for each in (node, *node.all_input_nodes) for tensor in tensors_of(each)]
    plain = all(type(each) is FakeTensor and each.layout == torch.strided for each in tensors)
    return plain and not free_unbacked_symbols(tensors)


def kind_of(node: Node) -> Kind:
    value, name = value_of(node), name_of(node)
    is_size = isinstance(value, (int, torch.SymInt, torch.Size))
    if node.op in ("placeholder", "get_attr"):
        return Kind.SIZE if is_size else Kind.PURE
    if node.op not in ("call_function", "call_method") or not _is_pytorchs(node):
        return Kind.BARRIER
    if is_size and not free_unbacked_symbols(value):
        return Kind.SIZE
    if name == "item" and isinstance(value, torch.SymFloat) and value.node.has_hint():
        return Kind.SIZE
    if value is None or not _is_ordinary(node) or _has_effect(node, name):
        return Kind.BARRIER
    kind = _KIND_OF_NAME.get(name) or _kind_by_schema(name)
    picks_by_tensor = any(
        isinstance(each, Node) and tensors_of(each) for each in tree_leaves(node.args[1:])
    )
    if name in ("getitem", "getattr") and not picks_by_tensor:
        kind = Kind.VIEW
    if name in _MAY_DO_NOTHING and shares_memory(value, value_of(node.all_input_nodes[0])):
        kind = Kind.VIEW
    if kind in _IN_REGIONS and not _fits_a_kernel(node, kind):
        return Kind.PURE
    return Kind.PURE if kind is Kind.REDUCTION and not _reduces_rows(node, name) else kind
