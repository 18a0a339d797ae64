"""Whether a call is one that the kernel was verified for: the manifest's `variants`.

torch.compile traces the matching with symbolic sizes, so it keeps to plain arithmetic.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import torch

Spec = dict[str, Any]
Sizes = dict[str, Any]  # The value of each --range constant in one call.


class Parameters:
    """Names the arguments of a method, however they are passed."""

    def __init__(self, method: Callable[..., Any]) -> None:
        found = list(inspect.signature(method).parameters.values())[1:]
        self.names = [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.defaults = {p.name: p.default for p in found if p.default is not p.empty}

    def leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(self.defaults)
        for i, value in enumerate(args):
            named[self.names[i] if i < len(self.names) else f"arg{i}"] = value
        named.update(kwargs)
        leaves: dict[str, Any] = {}
        for name, value in named.items():
            _flatten(name, value, leaves)
        return leaves


def _flatten(name: str, value: Any, leaves: dict[str, Any]) -> None:
    if value is None or isinstance(value, (torch.Tensor, int, float, str)):
        leaves[name] = value
    elif isinstance(value, dict):
        for key, item in value.items():
            _flatten(f"{name}.{key}", item, leaves)
    elif isinstance(value, (list, tuple)):
        for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            _flatten(f"{name}.{key}", item, leaves)
    elif isinstance(value, torch.device):
        leaves[name] = "a device"
    elif hasattr(value, "__qualname__"):
        leaves[name] = value.__qualname__
    elif (
        dataclasses.is_dataclass(value)
        or inspect.getattr_static(value, "__repr__") is object.__repr__
    ):
        _flatten(name, getattr(value, "__dict__", None), leaves)
    else:
        leaves[name] = repr(value)


def evaluate(number: Any, sizes: Sizes) -> Any:
    """A number of the manifest: itself, or a formula in the --range constants."""
    if not isinstance(number, dict):
        return number
    if "float" in number:
        return float(number["float"])
    total = number["offset"]
    if "stair" in number:
        name, start, width, height = number["stair"]
        return total + (sizes[name] - start) // width * height
    for factor, names in number["terms"]:
        for name in names:
            factor = factor * sizes[name]
        total = total + factor
    return total


def read_sizes(variant: Spec, inputs: dict[str, Any]) -> Sizes | None:
    """The --range constants that give these inputs; None if one is outside its range."""
    sizes = {}
    for name, limits in variant["ranges"].items():
        tensor = inputs.get(limits["tensor"])
        if not isinstance(tensor, torch.Tensor) or tensor.ndim <= limits["axis"]:
            return None
        size = (tensor.shape[limits["axis"]] - limits["offset"]) // limits["factor"]
        if size < limits["low"] or size > limits["high"]:
            return None
        if (size - limits["low"]) % limits["step"] != 0:
            return None
        sizes[name] = size
    return sizes


def _fits(spec: Spec, leaf: Any, sizes: Sizes) -> bool:
    if "dtype" not in spec:
        return not isinstance(leaf, torch.Tensor) and leaf == evaluate(spec["value"], sizes)
    if not isinstance(leaf, torch.Tensor) or leaf.layout != torch.strided:
        return False
    if leaf.dtype != getattr(torch, spec["dtype"]) or leaf.ndim != len(spec["shape"]):
        return False
    return list(leaf.shape) == [evaluate(size, sizes) for size in spec["shape"]]


def first_misfit(specs: dict[str, Spec], leaves: dict[str, Any], sizes: Sizes) -> str:
    """The name of a leaf that is not as verified; empty if all are."""
    for name, spec in specs.items():
        if name not in leaves or not _fits(spec, leaves[name], sizes):
            return name
    for name in leaves:
        if name not in specs:
            return name
    return ""


def assemble(shape: Spec, tensors: list[torch.Tensor], classes: dict[str, Any]) -> Any:
    """Puts output tensors into the containers that the op's forward returns."""
    if "tensor" in shape:
        return tensors[shape["tensor"]]
    if "value" in shape:
        return shape["value"]
    items = [assemble(item, tensors, classes) for item in shape["items"]]
    container = classes[shape["class"]]
    if "keys" not in shape:
        return container(items)
    fields = dict(zip(shape["keys"], items, strict=True))
    return fields if container is dict else container(**fields)
