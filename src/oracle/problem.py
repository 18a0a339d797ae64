"""An op at one shape on one device: its model, its inputs, and how to call it."""

import dataclasses
import inspect
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.utils._pytree import TreeSpec, tree_flatten, tree_map, tree_unflatten

from .errors import BadInput, OracleError, users_code
from .op_file import load_module, placed_on, require
from .request import OpRequest, Overrides, format_set
from .tensors import KERNEL_DTYPES, dtype_name, storage_key, tensors_in
from .trace import DrawTrace, ForwardTrace, OneStepRecurrence

CPU = torch.device("cpu")
MOST_AXES = 8


@dataclass(frozen=True)
class Slot:
    """One tensor of the kernel interface."""

    name: str
    role: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    updated: bool = False

    @property
    def bytes(self) -> int:
        return torch.Size(self.shape).numel() * self.dtype.itemsize


@dataclass(frozen=True)
class Inputs:
    """The values of one call. Nothing writes to these tensors."""

    tensors: list[torch.Tensor]  # As hawkeye_call.in.
    leaves: list[Any]  # Forward's flattened arguments, with `...` where a tensor goes.
    structure: TreeSpec

    def replace(self, changed: dict[int, torch.Tensor]) -> "Inputs":
        tensors = [changed.get(i, tensor) for i, tensor in enumerate(self.tensors)]
        return dataclasses.replace(self, tensors=tensors)

    def scalars(self) -> list[float]:
        return [float(leaf) for leaf in self.leaves if isinstance(leaf, int | float)]

    def arguments(self) -> Any:
        tensors = iter(self.tensors)
        return tree_unflatten(
            [next(tensors) if x is ... else x for x in self.leaves], self.structure
        )


def named_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_leaves(f"{name}.{key}".lstrip("."), item)
    else:
        yield name, value


def output_tensors(result: Any) -> dict[str, torch.Tensor]:
    leaves = named_leaves("" if isinstance(result, dict) else "out", result)
    return {name: leaf for name, leaf in leaves if isinstance(leaf, torch.Tensor)}


def state_of(model: nn.Module) -> list[tuple[str, str, torch.Tensor]]:
    """Name, role and tensor: parameters, then buffers, then other tensor attributes."""
    state: list[tuple[str, str, torch.Tensor]] = [
        (n, "parameter", t) for n, t in model.named_parameters()
    ]
    state += [(name, "buffer", tensor) for name, tensor in model.named_buffers()]
    seen = {id(tensor) for _, _, tensor in state}
    for prefix, module in model.named_modules():
        public = {
            key: value for key, value in vars(module).items() if not isinstance(value, nn.Module)
        }
        for name, leaf in named_leaves(prefix, public):
            if isinstance(leaf, torch.Tensor) and id(leaf) not in seen:
                seen.add(id(leaf))
                state.append((name, "attribute", leaf))
    return state


@contextmanager
def _fresh_seed() -> Iterator[None]:
    """Seeds at random, and keeps the user's code from seeding again."""
    torch.manual_seed(random.SystemRandom().getrandbits(63))
    seeders = [
        "torch.manual_seed",
        "torch.random.manual_seed",
        "torch.cuda.manual_seed",
        "torch.cuda.manual_seed_all",
    ]
    with ExitStack() as patches:
        for name in seeders + (["numpy.random.seed"] if "numpy" in sys.modules else []):
            patches.enter_context(mock.patch(name, lambda *_: torch.default_generator))
        yield


def _as_arguments(value: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(value, dict):
        return (), value
    if value is None:
        return (), {}
    return (tuple(value) if isinstance(value, list | tuple) else (value,)), {}


def _argument_names(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments by name, in the order given."""
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return {
        names[i] if i < len(names) else f"arg{i}": value for i, value in enumerate(args)
    } | kwargs


class Problem:
    def __init__(
        self,
        request: OpRequest,
        overrides: Overrides,
        device: torch.device,
        build_on: torch.device | None = None,
    ) -> None:
        self.request = request
        self.file = request.file
        self.label = format_set(overrides)
        self.device = device
        # Only a dry run builds away from the CPU: constructors are free to use NumPy or `.item()`.
        self._build_on = build_on or CPU
        with placed_on(self._build_on):
            self.module = load_module(self.file, overrides)
        self._get_inputs = require(
            self.module, "get_inputs", "a function that returns forward's arguments as a list"
        )
        with users_code(self.file, "running get_init_inputs"), placed_on(self._build_on):
            self.init_args, self.init_kwargs = _as_arguments(
                getattr(self.module, "get_init_inputs", list)()
            )
        with users_code(self.file, "constructing Model"):
            self.model = self.build(require(self.module, "Model", "a torch.nn.Module of that name"))

        self._draw_on = device
        self._placing: Callable[[], AbstractContextManager[None]] = nullcontext
        self._state: list[torch.Tensor] = []
        self._weights: list[torch.Tensor] = []
        self._bindings: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self.inputs: list[Slot] = []
        self.outputs: list[Slot] = []
        self.draw_seconds = 0.0
        self._survey()

    def build(self, model_class: Any) -> nn.Module:
        with placed_on(self._build_on):
            model = model_class(*self.init_args, **self.init_kwargs)
        if not isinstance(model, nn.Module):
            raise BadInput(f"{self.file}: {model_class.__name__} must be a torch.nn.Module.")
        model.to(self.device).train(self.request.train)
        for module in model.modules():
            for key, value in vars(module).items():
                if (
                    not key.startswith("__")
                    and type(value) in (torch.Tensor, list, tuple)
                    and tensors_in(value)
                ):
                    vars(module)[key] = self._move(value)
        return model

    def _move(self, tree: Any) -> Any:
        return tree_map(lambda x: x.to(self.device) if isinstance(x, torch.Tensor) else x, tree)

    def draw(self) -> Inputs:
        """New arguments from get_inputs, with the model's own weights."""
        began = time.perf_counter()
        with users_code(self.file, "running get_inputs"), _fresh_seed():
            with placed_on(self._draw_on):
                drawn = self._get_inputs()
            leaves, structure = tree_flatten(self._move(_as_arguments(drawn)))
        self.draw_seconds = time.perf_counter() - began
        tensors = [leaf.detach() for leaf in tensors_in(leaves)]
        expected = [(slot.dtype, slot.shape) for slot in self.inputs if slot.role == "argument"]
        if self.inputs and expected != [(tensor.dtype, tensor.shape) for tensor in tensors]:
            raise BadInput(
                f"{self.file}: get_inputs returns other shapes from call to call. Fix them, and "
                "vary them with --set or --range."
            )
        placeholders = [... if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        return Inputs(tensors + self._weights, placeholders, structure)

    def bind(
        self, inputs: Inputs, function: Callable[..., Any] | None = None
    ) -> Callable[[], list[torch.Tensor]]:
        """A call, ready to time, that returns the outputs and then the updated inputs."""
        updated = [i for i, slot in enumerate(self.inputs) if slot.updated]
        inputs = inputs.replace({i: inputs.tensors[i].clone() for i in updated})
        for attributes, original in self._bindings:
            attributes.update(original)
        for holder, value in zip(self._state, inputs.tensors[self.argument_count :], strict=True):
            holder.data = value
        args, kwargs = inputs.arguments()
        forward = self.model if function is None else function

        def call() -> list[torch.Tensor]:
            with self._placing():
                result = forward(*args, **kwargs)
            return [*output_tensors(result).values(), *(inputs.tensors[i] for i in updated)]

        return call

    def run(self, inputs: Inputs) -> list[torch.Tensor]:
        with users_code(self.file, "running forward"):
            results = self.bind(inputs)()
        if [tuple(result.shape) for result in results] != [slot.shape for slot in self.results]:
            raise BadInput(
                f"{self.file}: the shape of an output depends on the data, which the kernel "
                "interface cannot express. Pad it to a fixed size."
            )
        return results

    @property
    def results(self) -> list[Slot]:
        """What a kernel must get right: the outputs, then the inputs that the op updates."""
        return self.outputs + [slot for slot in self.inputs if slot.updated]

    @property
    def bytes(self) -> int:
        return sum(slot.bytes for slot in self.inputs + self.outputs)

    def _first_draw(self) -> tuple[Inputs, DrawTrace]:
        """On the device if get_inputs allows, since a large draw takes seconds on the CPU."""
        try:
            with DrawTrace() as trace:
                return self.draw(), trace
        except OracleError:
            if self.device.type != "cuda":
                raise
        self._draw_on = CPU
        with DrawTrace() as trace:
            return self.draw(), trace

    def _first_call(self, inputs: Inputs) -> tuple[dict[str, torch.Tensor], ForwardTrace]:
        args, kwargs = inputs.arguments()

        def traced() -> tuple[dict[str, torch.Tensor], ForwardTrace]:
            trace = ForwardTrace()
            shortcut = OneStepRecurrence(trace) if self.device.type == "meta" else nullcontext()
            with users_code(self.file, "running forward"), self._placing(), shortcut, trace:
                return output_tensors(self.model(*args, **kwargs)), trace

        try:
            return traced()
        except BadInput:
            # A forward that names a device, or makes tensors without one, needs steering. That
            # costs host time in every call, so it is not the default.
            self._placing = lambda: placed_on(self.device)
            return traced()

    def _survey(self) -> None:
        """Learns the signature from one traced draw and call."""
        drawn, draw_trace = self._first_draw()
        self.argument_count = len(drawn.tensors)
        self.free = [i for i, tensor in enumerate(drawn.tensors) if draw_trace.is_free(tensor)]
        if any(nn.parameter.is_lazy(parameter) for parameter in self.model.parameters()):
            self._first_call(drawn)
        state = state_of(self.model)
        self._state = [tensor for _, _, tensor in state]
        for module in self.model.modules():
            for attributes in (vars(module), module._buffers):
                plain = {
                    k: v
                    for k, v in attributes.items()
                    if v is None or isinstance(v, torch.Tensor | int | float)
                }
                self._bindings.append((attributes, plain))

        outputs, self.trace = self._first_call(drawn)
        self._weights = [tensor.detach() for tensor in self._state]
        self.rebinds_state = any(
            isinstance(now[key], torch.Tensor) and now[key] is not value
            for now, before in self._bindings
            for key, value in before.items()
        )
        leaves = list(named_leaves("", _argument_names(self.model.forward, *drawn.arguments())))
        self.scalars = [(name, float(x)) for name, x in leaves if isinstance(x, int | float)]
        named = [(name, "argument", x) for name, x in leaves if isinstance(x, torch.Tensor)]
        if len(named) != self.argument_count:
            raise BadInput(
                f"{self.file}: get_inputs hides tensors in an object. Pass them as tensors, lists "
                "or dicts."
            )
        self.inputs = [
            self._slot(name, role, t, storage_key(t) in self.trace.written)
            for name, role, t in named + state
        ]
        self.outputs = [self._slot(name, "output", t, False) for name, t in outputs.items()]
        if not self.results:
            raise BadInput(
                f"{self.file}: forward returns no tensor and updates none, so there is nothing to "
                "compute."
            )

    def _slot(self, name: str, role: str, tensor: torch.Tensor, updated: bool) -> Slot:
        if dtype_name(tensor.dtype) not in KERNEL_DTYPES or tensor.ndim > MOST_AXES:
            raise BadInput(
                f"{self.file}: {name} is {dtype_name(tensor.dtype)} with {tensor.ndim} axes. "
                "Kernels take up to "
                f"{MOST_AXES} axes of {', '.join(KERNEL_DTYPES)}; torch.view_as_real converts a "
                "complex tensor."
            )
        return Slot(name, role, tensor.dtype, tuple(tensor.shape), updated)

    def constructor_values(self) -> dict[str, Any]:
        parameters = inspect.signature(self.model.__init__).parameters.values()  # type: ignore[misc]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return defaults | _argument_names(self.model.__init__, self.init_args, self.init_kwargs)  # type: ignore[misc]
