"""`ModelNew`: the op's `Model`, whose forward runs the kernel on the calls that were verified."""

import functools
import importlib.util
import sys
from types import ModuleType
from typing import Any

import torch

from .custom_op import announce_fallback, device_obstacle, refresh, run
from .interface import Parameters, Sizes, Spec, assemble, evaluate, first_misfit, read_sizes
from .library import FOLDER, MANIFEST, Unavailable

__all__ = ["Model", "ModelNew", "op", "refresh", "run"]

INTERFACE: Spec = MANIFEST["interface"]


def _load_op() -> ModuleType:
    name = f"{__name__}_op"
    spec = importlib.util.spec_from_file_location(name, FOLDER / INTERFACE["module"])
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)

    def take_neighbours() -> dict[str, ModuleType]:
        loaded = [n for n in sys.modules if n.partition(".")[0] in INTERFACE["neighbours"]]
        return {n: sys.modules.pop(n) for n in loaded}

    # The op gets its own `helpers.py`, and the program, or another export, keeps theirs.
    others = take_neighbours()
    sys.path.insert(0, str(FOLDER))
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(FOLDER))
        for old_name, neighbour in take_neighbours().items():
            neighbour.__name__ = f"{name}_{old_name}"
            sys.modules[neighbour.__name__] = neighbour
        sys.modules.update(others)
    return module


op = _load_op()
Model: Any = op.Model
_CONSTRUCTOR, _FORWARD = Parameters(Model.__init__), Parameters(Model.forward)
_CLASSES = {"tuple": tuple, "list": list, "dict": dict} | {
    name: getattr(sys.modules[home] if home else op, name) for name, home in INTERFACE["classes"]
}


def _attribute(owner: Any, path: str) -> Any:
    for step in path.split(".")[1:]:
        if isinstance(owner, (list, tuple)) and step.isdigit():
            owner = owner[int(step)] if int(step) < len(owner) else None
        elif isinstance(owner, dict):
            owner = owner.get(step)
        else:
            owner = getattr(owner, step, None)
    return owner


def _describe(name: str, leaves: dict[str, Any]) -> str:
    if torch.compiler.is_compiling() or name not in leaves:
        return name
    leaf = leaves[name]
    if isinstance(leaf, torch.Tensor):
        return f"{name} as {str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
    return f"{name} = {leaf!r}"


def _choose_variant(leaves: dict[str, Any]) -> tuple[Spec | None, Sizes, str]:
    """The verified variant that these leaves fit, with its sizes; or why there is none."""
    misfit = ""
    for variant in INTERFACE["variants"]:
        sizes = read_sizes(variant, leaves)
        if sizes is not None:
            name = first_misfit(variant["leaves"], leaves, sizes)
            if not name:
                return variant, sizes, ""
            misfit = misfit or name
    return None, {}, f"it was not verified for {_describe(misfit, leaves)}"


def _obstacle(model: torch.nn.Module, tensors: list[torch.Tensor], device: torch.device) -> str:
    for tensor in tensors:
        if tensor.requires_grad and torch.is_grad_enabled():
            return "gradients are needed, and it has no backward (use torch.no_grad())"
        if tensor.device != device:
            return "the tensors are on several devices"
    if INTERFACE["training"] is not None and model.training != INTERFACE["training"]:
        return f"it was verified in {'train' if INTERFACE['training'] else 'eval'} mode"
    if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
        return "autocast changes the op's types"
    reason: str = device_obstacle(device.type, device.index)
    return reason


def _run_kernel(variant: Spec, sizes: Sizes, leaves: dict[str, Any], device: torch.device) -> Any:
    inputs = [leaves[name] for name in INTERFACE["inputs"]]
    outputs = [
        torch.empty(
            [evaluate(size, sizes) for size in spec["shape"]],
            dtype=getattr(torch, spec["dtype"]),
            device=device,
        )
        for spec in variant["outputs"]
    ]
    run(
        [tensor for i, tensor in enumerate(inputs) if i not in INTERFACE["updated"]],
        [inputs[i] for i in INTERFACE["updated"]] + outputs,
        [float(evaluate(variant["leaves"][n]["value"], sizes)) for n in INTERFACE["scalars"]],
    )
    return assemble(variant["result"], outputs, _CLASSES)


class ModelNew(Model):  # type: ignore[misc]
    @functools.wraps(Model.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Constructor values are compiled into the kernel. A tensor among them is seen as state.
        self._constructed_with = {
            f"__init__.{name}": leaf
            for name, leaf in _CONSTRUCTOR.leaves(args, kwargs).items()
            if not isinstance(leaf, torch.Tensor)
        }

    @functools.wraps(Model.forward)
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        leaves = _FORWARD.leaves(args, kwargs)
        leaves.update(self._constructed_with)
        for name in INTERFACE["inputs"][INTERFACE["arguments"] :]:
            leaves[name] = _attribute(self, name)
        variant, sizes, reason = _choose_variant(leaves)
        if variant is not None:
            tensors = [leaves[name] for name in INTERFACE["inputs"]]
            device = tensors[0].device if tensors else torch.empty(0).device
            reason = _obstacle(self, tensors, device)
            if not reason:
                try:
                    return _run_kernel(variant, sizes, leaves, device)
                except Unavailable as error:
                    reason = str(error)
        announce_fallback(reason)
        return super().forward(*args, **kwargs)
