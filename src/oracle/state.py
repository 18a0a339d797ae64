"""The tensors that a model holds."""

from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map

from .arguments import dotted, named_leaves, walk
from .tensors import tensors_in


def _held_by(module: nn.Module) -> list[tuple[str, Any]]:
    """All that is in a module's attributes at any depth, short of other modules."""
    found = walk(vars(module), skip=lambda item: isinstance(item, nn.Module))
    return [(dotted(steps), item) for steps, item, _ in found if steps and "hooks" not in steps[0]]


def state_of(model: nn.Module) -> list[tuple[str, str, torch.Tensor]]:
    """Name, role and tensor: parameters, then buffers, then other tensor attributes."""
    state: list[tuple[str, str, torch.Tensor]] = [
        (n, "parameter", t) for n, t in model.named_parameters()
    ]
    state += [(name, "buffer", tensor) for name, tensor in model.named_buffers()]
    seen = {id(tensor) for _, _, tensor in state}
    direct: list[tuple[str, Any]] = []
    in_objects: list[tuple[str, Any]] = []
    for prefix, module in model.named_modules():
        public = {
            key: value for key, value in vars(module).items() if not isinstance(value, nn.Module)
        }
        direct += named_leaves(prefix, public)
        in_objects += [(f"{prefix}.{name}".lstrip("."), item) for name, item in _held_by(module)]
    for name, leaf in direct + in_objects:
        if isinstance(leaf, torch.Tensor) and id(leaf) not in seen:
            seen.add(id(leaf))
            state.append((name, "attribute", leaf))
    return state


def attribute_tables(model: nn.Module) -> list[dict[str, Any]]:
    """The dicts in which forward may rebind the model's state."""
    tables: list[dict[str, Any]] = []
    for module in model.modules():
        tables += [vars(module), module._buffers]
        objects = (item for _, item in _held_by(module) if not callable(item))
        tables += [vars(each) for each in objects if tensors_in(getattr(each, "__dict__", None))]
    return tables


def move(tree: Any, device: torch.device) -> Any:
    return tree_map(lambda x: x.to(device) if isinstance(x, torch.Tensor) else x, tree)


def move_model(model: nn.Module, device: torch.device) -> None:
    """With the tensors that `Module.to` leaves behind."""
    model.to(device)
    for table in attribute_tables(model):
        for key, value in table.items():
            if (
                not key.startswith("__")
                and type(value) in (torch.Tensor, list, tuple)
                and tensors_in(value)
            ):
                table[key] = move(value, device)
