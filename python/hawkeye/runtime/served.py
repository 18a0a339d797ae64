"""One export's kernel, behind the guards that keep it to the calls that were verified.

csrc/fingerprint.hpp must see all that these guards look at.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.nn.modules import module as every_module

from .building import Unavailable
from .calls import check
from .custom_op import Operator, device_obstacle
from .interface import Parameters, Sizes, Spec, assemble, evaluate, first_misfit, read_sizes, store
from .library import Manifest
from .loading import Op
from .original import Original
from .plans import Plan, Plans, dense_type
from .state import Paths, label
from .training import NOT_DETERMINISTIC, may_repeat_badly
from .training_ops import encode_types

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)
_GLOBAL_PATHS = [
    "forward_ad._current_level",
    "every_module._global_forward_hooks",
    "every_module._global_forward_pre_hooks",
]


def _describe(name: str, leaves: dict[str, Any]) -> str:
    if name.endswith("_hooks"):
        return f"the hooks on {name.rpartition('.')[0]}"
    if torch.compiler.is_compiling() or name not in leaves:
        return name
    leaf = leaves[name]
    if isinstance(leaf, torch.Tensor):
        return f"{name} as {str(leaf.dtype).removeprefix('torch.')}{list(leaf.shape)}"
    return f"{name} = {leaf!r}"


def _tensors_obstacle(
    tensors: list[torch.Tensor], device: torch.device, harmless_autocast: list[str]
) -> str:
    for tensor in tensors:
        if type(tensor) not in _PLAIN_TYPES:
            return "a tensor is of a subclass, which may compute in its own way"
        if tensor.device != device:
            return "the tensors are on several devices"
    if forward_ad._current_level >= 0:
        return "forward-mode AD is on, and it has no derivative"
    if torch._C._are_functorch_transforms_active():
        return "it has no rule for the transforms of torch.func"
    if device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type):
        dtype = torch.get_autocast_dtype(device.type)
        if not any(dtype == getattr(torch, name) for name in harmless_autocast):
            return "autocast changes the op's types"
    return ""


class Served:
    def __init__(self, folder: Path, manifest: Manifest, op: Op, runs_unverified: bool) -> None:
        """`op` is this export's, or an equal one's."""
        self._interface: Spec = manifest["interface"]
        self._name, self._classes, self._own = manifest["name"], op.classes, (str(op.folder),)
        self._weights = self._interface["inputs"][self._interface["arguments"] :]
        read = [path for variant in self._interface["variants"] for path in variant["state"]]
        mode = [] if self._interface["training"] is None else ["self.training"]
        self._paths = Paths([*self._weights, *read, *mode, *_GLOBAL_PATHS])
        self._calls_modules = any(path.endswith("_hooks") for path in read)
        self.operator = Operator(folder, manifest, runs_unverified)
        self._harmless_autocast = self._interface.get("harmless_autocast", [])
        self._guards_constructor: bool = self._interface["guards_constructor"]
        self.plans = Plans(self._paths.steps, self._guards_constructor)
        self.objects: list[str] = self._interface["objects"]

    def _choose_variant(
        self, leaves: dict[str, Any], state: dict[str, Any]
    ) -> tuple[Spec | None, Sizes, str]:
        """The verified variant that these fit, with its sizes; or why there is none."""
        misfit = ""
        for variant in self._interface["variants"]:
            sizes = read_sizes(variant, leaves)
            if sizes is not None:
                read = {path: label(state[path], self._own) for path in variant["state"]}
                name = first_misfit(variant["leaves"], leaves, sizes)
                name = name or first_misfit(variant["state"], read, sizes)
                for path, tied in variant["ties"].items():
                    name = name or ("" if state[path] is state[tied] else path)
                if not name:
                    return variant, sizes, ""
                if not misfit or name in read:
                    misfit = _describe(name, {**read, **leaves})
        return None, {}, f"it was not verified for {misfit}"

    def _model_obstacle(self, model: torch.nn.Module) -> str:
        training = self._interface["training"]
        if torch.jit.is_tracing():
            return "torch.jit.trace cannot record it"
        if training is not None and model.training != training:
            return f"it was verified in {'train' if training else 'eval'} mode"
        hooks = len(every_module._global_forward_hooks) + len(
            every_module._global_forward_pre_hooks
        )
        if self._calls_modules and hooks:
            return "there is a hook on every module"
        return ""

    def _gradients_obstacle(self, inputs: list[torch.Tensor], variant: Spec) -> str:
        if not (trainer := self.operator.trainer):
            return "gradients are needed, and it has no backward (use torch.no_grad())"
        known = self._interface["gradients"]
        for place, name in enumerate(self._interface["inputs"]):
            if inputs[place].requires_grad and place not in known["inputs"] + known["unreached"]:
                return f"it was not verified to give the gradient of {name}"
        if variant["stores"]:
            return "gradients are needed, and forward changes an object among its arguments"
        return NOT_DETERMINISTIC if may_repeat_badly(trainer.ops.gradients) else ""

    def _infer(
        self,
        inputs: list[torch.Tensor],
        types: list[Any],
        scalars: list[float],
        device: torch.device,
    ) -> list[torch.Tensor]:
        outputs = [torch.empty(shape, dtype=dtype, device=device) for dtype, shape in types]
        updated = self._interface["updated"]
        self.operator.run(
            [tensor for i, tensor in enumerate(inputs) if i not in updated],
            [inputs[i] for i in updated] + outputs,
            scalars,
        )
        return outputs

    def _train(
        self, inputs: list[torch.Tensor], types: list[Any], scalars: list[float], original: Any
    ) -> list[torch.Tensor]:
        trainer = self.operator.trainer
        assert trainer is not None
        unreached = self._interface["gradients"]["unreached"]
        given = [x.detach() if i in unreached else x for i, x in enumerate(inputs)]
        encoded = encode_types([(x.dtype, x.shape) for x in inputs] + types)
        if original is None:
            results: list[torch.Tensor] = trainer.train(given, encoded, scalars)
        else:
            results = trainer.apply(given, encoded, scalars, original)
        for number, place in enumerate(self._interface["updated"]):
            inputs[place].copy_(results[len(types) + number])
        return results[: len(types)]

    def _finish(
        self, variant: Spec, sizes: Sizes, outputs: list[torch.Tensor], named: dict[str, Any]
    ) -> Any:
        for each in variant["stores"]:
            value = outputs[each["tensor"]] if "tensor" in each else evaluate(each["value"], sizes)
            store(named, each["steps"], value)
        return assemble(variant["result"], outputs, self._classes, named)

    def _plan(
        self,
        variant: Spec,
        sizes: Sizes,
        outputs: list[torch.Tensor],
        scalars: list[float],
        parameters: Parameters,
    ) -> Plan:
        is_one_tensor = variant["result"] == {"tensor": 0} and not variant["stores"]

        def finish(status: int, made: list[torch.Tensor], args: Any, kwargs: Any) -> Any:
            check(status, self._name, "hawkeye_run")
            return self._finish(variant, sizes, made, parameters.named(args, kwargs))

        assert self.operator.launcher
        types = tuple(dense_type(list(output.shape), output.dtype) for output in outputs)
        return Plan(self.operator.launcher.native, (), types, scalars, finish, is_one_tensor)

    def attempt(
        self,
        model: Any,
        forward: Callable[..., Any],
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> tuple[Any, str]:
        """What `forward`, the op's own, would return; or why the kernel did not run."""
        interface = self._interface
        if reason := self._model_obstacle(model):
            return None, reason
        state, leaves = self._paths.read(model), parameters.leaves(args, kwargs)
        constructed = model._constructed_with if self._guards_constructor else None
        leaves.update(constructed or {})
        leaves.update({name: state[name] for name in self._weights})
        variant, sizes, reason = self._choose_variant(leaves, state)
        if variant is None:
            return None, reason
        inputs = [leaves[name] for name in interface["inputs"]]
        device = inputs[0].device if inputs else torch.empty(0).device
        reason = _tensors_obstacle(inputs, device, self._harmless_autocast)
        trains = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
        if trains and not reason:
            reason = self._gradients_obstacle(inputs, variant)
        if reason := reason or device_obstacle(self.operator.namespace, device.type, device.index):
            return None, reason

        types = [
            (getattr(torch, spec["dtype"]), [evaluate(size, sizes) for size in spec["shape"]])
            for spec in variant["outputs"]
        ]
        scalars = [
            float(evaluate(variant["leaves"][n]["value"], sizes)) for n in interface["scalars"]
        ]
        is_eager, original = not torch.compiler.is_compiling(), None
        if trains and is_eager:
            original = Original(forward, self._weights, interface["training"]).of_call(
                model, (args, kwargs), inputs[: interface["arguments"]], variant["result"]
            )
        try:
            if trains:
                outputs = self._train(inputs, types, scalars, original)
            else:
                outputs = self._infer(inputs, types, scalars, device)
        except Unavailable as error:
            return None, str(error)
        if is_eager and not trains:
            plan = self._plan(variant, sizes, outputs, scalars, parameters)
            self.plans.remember((model, args, kwargs), inputs, plan)
        return self._finish(variant, sizes, outputs, parameters.named(args, kwargs)), ""
