"""A kernel's two passes as torch.library operators, which return new tensors and change none.

`types` lists the dtype's number, the rank and the sizes of each input and then of each output.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .calls import DTYPES, TensorType
from .launcher import Launcher
from .library import Manifest
from .passes import MASK_BITS, CallTypes, Passes, Saving, Tensors

# Verification leaves out the gradients of so many inputs, in every combination, and of no others.
_MOST_OPTIONAL = 4
_TORCH_DTYPES = [getattr(torch, name, None) for name in DTYPES]
_SCHEMAS = (
    # The outputs, the new values of the updated inputs, and the block for the backward pass.
    "forward(Tensor[] inputs, SymInt[] types, float[] scalars) -> Tensor[]",
    "backward(Tensor?[] kept, Tensor[] upstream, Tensor block, SymInt[] types, float[] scalars, "
    "int unwanted) -> Tensor[]",
)


@dataclass(frozen=True)
class Gradients:
    """What verification found of a kernel's backward pass."""

    inputs: Sequence[int]  # The places of the tensors that have one.
    outputs: Sequence[int]
    deterministic: bool
    # An input's place, and that of the tensor whose gradient it shares. Outputs follow inputs.
    equal: Sequence[Sequence[int]] = ()

    @classmethod
    def of_export(cls, manifest: Manifest) -> "Gradients | None":
        if not (places := manifest["interface"].get("gradients")):
            return None
        verdict = manifest["verdict"]
        equal = verdict.get("equal_gradients", ())
        return cls(places["inputs"], places["outputs"], bool(verdict["deterministic"]), equal)

    def to_compute(self, is_needed: Sequence[bool]) -> list[bool]:
        """For each input, whether the kernel must give its gradient."""
        wanted = list(is_needed)
        for place, source in self.equal:
            wanted[place] = False
            if is_needed[place] and source < len(wanted):
                wanted[source] = True
        return wanted

    def unwanted(self, is_needed: Sequence[bool]) -> int:
        optional = [place for place in self.inputs[:_MOST_OPTIONAL] if place < MASK_BITS]
        return sum(1 << place for place in optional if not is_needed[place])


def encode_types(types: Iterable[tuple[torch.dtype, Sequence[Any]]]) -> list[Any]:
    return [n for dtype, shape in types for n in (_TORCH_DTYPES.index(dtype), len(shape), *shape)]


def _decode_types(numbers: Sequence[Any]) -> list[TensorType]:
    types: list[Any] = []
    place = 0
    while place < len(numbers):
        end = place + 2 + int(numbers[place + 1])
        types.append((_TORCH_DTYPES[numbers[place]], tuple(numbers[place + 2 : end])))
        place = end
    return types


def _hint(size: int | torch.SymInt) -> int:
    """Its value in the call that is being compiled. Unlike `int`, this adds no guard."""
    return size if isinstance(size, int) else size.node.hint or 1


def _empty(types: Iterable[TensorType], device: torch.device) -> list[torch.Tensor]:
    return [torch.empty(shape, dtype=dtype, device=device) for dtype, shape in types]


def _traced(operator: Any, results: Callable[..., Any], *arguments: Any) -> Any:
    """Also introduces the operator to Inductor. That of PyTorch 2.11 would otherwise print every
    path that leads to the arguments, in a time that is exponential in the model's depth."""
    from torch._inductor import lowering

    if operator not in lowering.lowerings:
        lowering.make_fallback(operator, lowering.constrain_to_fake_tensors)
    return results(*arguments)


@functools.lru_cache(maxsize=4096)
def _sized(
    passes: Passes, input_count: int, types: tuple[int, ...], scalars: tuple[float, ...]
) -> tuple[CallTypes, Saving]:
    tensors = _decode_types(types)
    call = CallTypes(tensors[:input_count], tensors[input_count:], list(scalars))
    return call, passes.saving(call)


@dataclass
class TrainingOps:
    gradients: Gradients
    input_count: int
    updated: Sequence[int]
    launcher_on: Callable[[torch.device], Launcher]

    def output_types(self, types: Sequence[Any]) -> list[TensorType]:
        return _decode_types(types)[self.input_count :]

    def saving(self, device: torch.device, types: Sequence[Any], scalars: list[float]) -> Saving:
        passes = self.launcher_on(device).passes
        return _sized(passes, self.input_count, tuple(map(_hint, types)), tuple(scalars))[1]

    def _new_results(
        self, inputs: Sequence[torch.Tensor], outputs: list[TensorType], block_bytes: Any
    ) -> list[torch.Tensor]:
        device = inputs[0].device
        updated = [inputs[i].clone(memory_format=torch.contiguous_format) for i in self.updated]
        block = torch.empty(block_bytes, dtype=torch.uint8, device=device)
        return [*_empty(outputs, device), *updated, block]

    def _forward_results(
        self, inputs: list[torch.Tensor], types: list[Any], scalars: list[float]
    ) -> list[torch.Tensor]:
        if symbols := [size for size in types if isinstance(size, torch.SymInt)]:
            # Only the kernel can tell how the size follows from the others.
            size = symbols[0].node.shape_env.create_unbacked_symint()
            torch._check(size >= 1)
        else:
            size = self.saving(inputs[0].device, types, scalars).bytes
        return self._new_results(inputs, self.output_types(types), size)

    def forward(
        self, inputs: Sequence[torch.Tensor], types: list[int], scalars: list[float]
    ) -> list[torch.Tensor]:
        launcher = self.launcher_on(inputs[0].device)
        call, saving = _sized(launcher.passes, self.input_count, tuple(types), tuple(scalars))
        results = self._new_results(inputs, call.outputs, saving.bytes)
        outputs, updated = results[: len(call.outputs)], results[len(call.outputs) : -1]
        launcher.passes.forward(call, self.with_updated(inputs, updated), outputs, results[-1])
        launcher.launches += 1
        return results

    def with_updated(
        self, inputs: Sequence[torch.Tensor], updated: Sequence[torch.Tensor]
    ) -> list[torch.Tensor]:
        new = dict(zip(self.updated, updated, strict=True))
        return [new.get(place, tensor) for place, tensor in enumerate(inputs)]

    def _backward_results(
        self, kept: Tensors, upstream: Tensors, block: torch.Tensor, types: list[Any], *_: Any
    ) -> list[torch.Tensor]:
        tensors = _decode_types(types)
        return _empty((tensors[i] for i in self.gradients.inputs), block.device)

    def backward(
        self,
        kept: Tensors,
        upstream: Tensors,
        block: torch.Tensor,
        types: list[int],
        scalars: list[float],
        unwanted: int,
    ) -> list[torch.Tensor]:
        passes = self.launcher_on(block.device).passes
        call, _ = _sized(passes, self.input_count, tuple(types), tuple(scalars))
        results = _empty([call.inputs[i] for i in self.gradients.inputs], block.device)
        places = [*self.gradients.inputs, *(self.input_count + i for i in self.gradients.outputs)]
        gradients = dict(zip(places, [*results, *upstream], strict=True))
        passes.backward(
            call,
            kept,
            [gradients.get(place) for place in range(len(kept))],
            block,
            unwanted,
        )
        return results

    def define(self, library: torch.library.Library) -> None:
        """They are then `torch.ops.NAMESPACE.forward` and `backward`."""
        bodies: Any = (self.forward, self._forward_results), (self.backward, self._backward_results)
        for schema, (real, fake) in zip(_SCHEMAS, bodies, strict=True):
            name = library.define(schema)
            library.impl(name, real, "CompositeExplicitAutograd")
            operator = getattr(getattr(torch.ops, library.ns), name).default
            traced = functools.partial(_traced, operator, fake)
            torch.library.register_fake(operator, traced, lib=library)
