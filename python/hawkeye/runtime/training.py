"""A kernel that gives gradients, as a node of autograd's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .building import Unavailable
from .passes import is_kept
from .training_ops import Gradients, TrainingOps

# The op in PyTorch's own operators: from the kernel's inputs to its outputs.
Rerun = Callable[[list[torch.Tensor]], Sequence[torch.Tensor]]

NOT_DETERMINISTIC = "its gradients differ from run to run, and deterministic algorithms are on"
_REAL_TYPES = (torch.Tensor, torch.nn.Parameter)
_SCHEMA = "train(Tensor[] inputs, SymInt[] types, float[] scalars) -> Tensor[]"

_libraries: list[torch.library.Library] = []  # An operator lasts as long as its library.


def may_repeat_badly(gradients: Gradients) -> bool:
    return not gradients.deterministic and torch.are_deterministic_algorithms_enabled()


class _Reserve(torch.autograd.Function):
    """Holds the inputs that only a second derivative reads.

    They are saved as usual, so checkpointing drops them. But they are not unpacked with the others,
    so the program may change them in place, as it may without the kernel.
    """

    @staticmethod
    def forward(ctx: Any, held: list[torch.Tensor], needs_gradient: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(*held)
        return needs_gradient.new_empty(0)


def _through_original(
    ctx: Any, kept: Sequence[torch.Tensor | None], upstream: list[torch.Tensor]
) -> dict[int, torch.Tensor]:
    ops: TrainingOps = ctx.step.ops
    held = ctx.reserve.grad_fn.saved_tensors if ctx.reserved else ()
    reserve = dict(zip(ctx.reserved, held, strict=True))
    wanted = [place for place in ops.gradients.inputs if ctx.needs_input_grad[1 + place]]
    is_differentiated = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each is a new node, or a gradient would also count the ways from one input to another.
        inputs: list[Any] = [reserve.get(place, kept[place]) for place in range(ops.input_count)]
        inputs = [x.clone() if i in ops.updated else x.view_as(x) for i, x in enumerate(inputs)]
        outputs = ctx.step.original(inputs)
    pairs = zip(ops.gradients.outputs, upstream, strict=True)
    reached = {
        outputs[place]: gradient for place, gradient in pairs if outputs[place].requires_grad
    }
    found = torch.autograd.grad(
        [*reached],
        [inputs[place] for place in wanted],
        [*reached.values()],
        create_graph=is_differentiated,
        allow_unused=True,
    )
    return dict(zip(wanted, found, strict=True))


class _Step:
    """One call."""

    def __init__(
        self, trainer: "Trainer", types: list[Any], scalars: list[float], original: Rerun | None
    ) -> None:
        self.ops, self.operators = trainer.ops, getattr(torch.ops, trainer.namespace)
        self.types, self.scalars, self.original = types, scalars, original

    def runner(self, tensor: torch.Tensor) -> Any:
        """The dispatcher costs more than a launch, so only what is traced goes through it."""
        is_observed = torch._C._len_torch_dispatch_stack() or not self.original
        return self.operators if is_observed or type(tensor) not in _REAL_TYPES else self.ops

    def gradients(
        self,
        kept: Sequence[torch.Tensor | None],
        upstream: list[torch.Tensor],
        block: torch.Tensor,
        is_needed: Sequence[bool],
    ) -> dict[int, torch.Tensor]:
        """By the places of the inputs, and then of the outputs."""
        known = self.ops.gradients
        found = {len(is_needed) + k: x for k, x in zip(known.outputs, upstream, strict=True)}
        if any(wanted := known.to_compute(is_needed)):
            results = self.runner(upstream[0]).backward(
                kept, upstream, block, self.types, self.scalars, known.unwanted(wanted)
            )
            found.update(zip(known.inputs, results, strict=True))
        return found | {place: found[source] for place, source in known.equal if is_needed[place]}


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: _Step, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ops, results = step.ops, step.runner(inputs[0]).forward(inputs, step.types, step.scalars)
        count = len(results) - len(ops.updated) - 1
        saving = ops.saving(inputs[0].device, step.types, step.scalars)
        seen = ops.with_updated(inputs, results[count:-1])
        ctx.save_for_backward(
            results[-1],
            *(x if is_kept(saving.inputs, i) else None for i, x in enumerate(seen)),
            *(x if is_kept(saving.outputs, i) else None for i, x in enumerate(results[:count])),
        )
        ctx.mark_non_differentiable(
            *(x for place, x in enumerate(results) if place not in ops.gradients.outputs)
        )
        ctx.set_materialize_grads(False)
        ctx.step = step
        places = range(len(inputs) if step.original else 0)
        ctx.reserved = [i for i in places if i in ops.updated or not is_kept(saving.inputs, i)]
        if ctx.reserved and any(ctx.needs_input_grad):
            held = [inputs[i].clone() if i in ops.updated else inputs[i] for i in ctx.reserved]
            with torch.enable_grad():
                ctx.reserve = _Reserve.apply(held, next(x for x in inputs if x.requires_grad))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        step: _Step = ctx.step
        gradients, (block, *kept) = step.ops.gradients, ctx.saved_tensors
        upstream = []
        for place in gradients.outputs:
            if (gradient := given[place]) is None:
                dtype, shape = step.ops.output_types(step.types)[place]
                gradient = block.new_zeros(shape, dtype=dtype)
            upstream.append(gradient)
        is_needed = ctx.needs_input_grad[1:]
        try:
            if torch.is_grad_enabled():
                raise Unavailable("its kernel has no second derivative")
            if may_repeat_badly(gradients):
                raise Unavailable(NOT_DETERMINISTIC)
            found = step.gradients(kept, upstream, block, is_needed)
        except Unavailable:
            if not step.original:
                raise
            found = _through_original(ctx, kept, upstream)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.reserve = None
        return None, *(
            found.get(place) if needed else None for place, needed in enumerate(is_needed)
        )


class Trainer:
    """`train(inputs, types, scalars)` gives what the operator `forward` does, under autograd.

    It is an operator too, which torch.compile takes apart into the two passes.
    """

    def __init__(self, namespace: str, ops: TrainingOps) -> None:
        self.namespace, self.ops = namespace, ops
        _libraries.append(library := torch.library.Library(namespace, "FRAGMENT"))
        ops.define(library)
        library.impl(library.define(_SCHEMA), self.apply, "CompositeImplicitAutograd")
        self.train = getattr(torch.ops, namespace).train.default

    def apply(
        self,
        inputs: list[torch.Tensor],
        types: list[Any],
        scalars: list[float],
        original: Rerun | None = None,
    ) -> list[torch.Tensor]:
        """`original` serves a second derivative."""
        return list(_Kernel.apply(_Step(self, types, scalars, original), *inputs))
