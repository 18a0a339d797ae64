"""Whether a call is one that the kernel was verified for: the manifest's `variants`.

torch.compile traces the matching with symbolic sizes, so it keeps to plain arithmetic.
"""

import dataclasses
import inspect
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch

Spec = dict[str, Any]
Sizes = dict[str, Any]  # The value of each --range constant in one call.


class Parameters:
    """Names the arguments of a method, however they are passed."""

    def __init__(self, method: Callable[..., Any], objects: Sequence[str] = ()) -> None:
        """`objects` names those that count by their attributes, whatever their repr."""
        found = list(inspect.signature(method).parameters.values())[1:]
        self.names = [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.defaults = {p.name: p.default for p in found if p.default is not p.empty}
        self.objects = list(objects)

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(self.defaults)
        for i, value in enumerate(args):
            named[self.names[i] if i < len(self.names) else f"arg{i}"] = value
        named.update(kwargs)
        return named

    def leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        leaves: dict[str, Any] = {}
        for name, value in self.named(args, kwargs).items():
            _flatten(name, value, leaves, self.objects, [])
        return leaves


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for name in getattr(type(value), "__slots__", ()) if hasattr(value, name)]
    return {**{name: getattr(value, name) for name in slots}, **getattr(value, "__dict__", {})}


def _flatten(
    name: str, value: Any, leaves: dict[str, Any], objects: list[str], around: list[Any]
) -> None:
    if value is None or isinstance(value, (torch.Tensor, int, float, str)):
        leaves[name] = value
    elif isinstance(value, dict):
        for key, item in value.items():
            _flatten(f"{name}.{key}", item, leaves, objects, around)
    elif isinstance(value, (list, tuple, deque)):
        for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            _flatten(f"{name}.{key}", item, leaves, objects, around)
    elif any(value is outer for outer in around):
        leaves[name] = "its owner"
    elif name in objects:
        leaves[name] = type(value).__qualname__
        _flatten(name, _attributes(value), leaves, objects, [*around, value])
    elif isinstance(value, torch.device):
        leaves[name] = "a device"
    elif hasattr(value, "__qualname__"):
        leaves[name] = value.__qualname__
    elif (
        dataclasses.is_dataclass(value)
        or inspect.getattr_static(value, "__repr__") is object.__repr__
    ):
        _flatten(name, getattr(value, "__dict__", None), leaves, objects, [*around, value])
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
        # Dynamo in PyTorch 2.11 cannot compare None with a dict.
        if isinstance(spec["value"], dict) and spec["value"].get("float") == "nan":
            return isinstance(leaf, float) and leaf != leaf
        return not isinstance(leaf, torch.Tensor) and leaf == evaluate(spec["value"], sizes)
    if not isinstance(leaf, torch.Tensor) or leaf.layout != torch.strided or leaf.is_nested:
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


def _member(owner: Any, step: Any) -> Any:
    return owner[step] if isinstance(owner, dict) or isinstance(step, int) else getattr(owner, step)


def store(owner: Any, steps: list[Any], value: Any) -> Any:
    """Puts `value` where forward would have. Returns `owner`, or the tuple that replaces it."""
    step = steps[0]
    if len(steps) > 1:
        inner = _member(owner, step)
        value = store(inner, steps[1:], value)
        if not isinstance(inner, tuple):
            return owner
    if isinstance(owner, tuple):
        if isinstance(step, str):
            return owner._replace(**{step: value})  # type: ignore[attr-defined]
        return (*owner[:step], value, *owner[step + 1 :])
    if isinstance(owner, (list, deque)) and step == len(owner):
        owner.append(value)
    elif isinstance(owner, (list, deque, dict)):
        owner[step] = value
    else:
        setattr(owner, step, value)
    return owner


def assemble(
    shape: Spec, tensors: list[torch.Tensor], classes: dict[str, Any], named: dict[str, Any]
) -> Any:
    """Puts output tensors into the containers that the op's forward returns."""
    if "argument" in shape:
        found: Any = named
        for step in shape["argument"]:
            found = _member(found, step)
        return found
    if "tensor" in shape:
        return tensors[shape["tensor"]]
    if "value" in shape:
        return shape["value"]
    items = [assemble(item, tensors, classes, named) for item in shape["items"]]
    container = classes[shape["class"]]
    if "keys" not in shape:
        return container(items)
    fields = dict(zip(shape["keys"], items, strict=True))
    return fields if container is dict else container(**fields)
