"""Runs an op in float64, whatever precision its code asks for."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map
from torch.utils.checkpoint import checkpoint

from .errors import OracleError
from .problem import Inputs, Problem
from .request import OpRequest
from .tensors import COMPUTE_DTYPES, release_cached_memory
from .trace import OperatorMode, operator_name, written_tensors

# A float64 copy of a larger op would take several times the memory of the op itself.
LARGEST_OP_BYTES = 2 << 30
LARGEST_ANGLE_NUDGE = 2**-22
NEARBY_NUDGE = 2**-10


def set_precision_policy(request: OpRequest) -> None:
    """PyTorch gets what the kernel gets, whatever the op file or the defaults say."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.allow_tf32 = request.allow_tf32
    torch.backends.cudnn.allow_tf32 = request.allow_tf32


def _widen(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in COMPUTE_DTYPES:
        return torch.float64
    if isinstance(value, torch.Tensor) and value.dtype in COMPUTE_DTYPES:
        return value.double()
    return value


def _nudged(x: torch.Tensor, most: float) -> torch.Tensor:
    return torch.empty_like(x).uniform_(1 - most, 1 + most).mul_(x)


def nearby(inputs: Inputs, exact: tuple[int, ...]) -> Inputs:
    """Inputs that are conditioned alike, on which the op's roundings fall otherwise."""
    return inputs.replace(
        {
            i: _nudged(tensor, max(NEARBY_NUDGE, torch.finfo(tensor.dtype).eps))
            for i, tensor in enumerate(inputs.tensors)
            if tensor.dtype in COMPUTE_DTYPES and i not in exact
        }
    )


class _Widening(OperatorMode):
    """Makes `.float()`, `.bfloat16()` and new tensors float64."""

    def __init__(self, angle_nudge: float, step_nudge: float) -> None:
        super().__init__()
        self._angle_nudge, self._step_nudge = angle_nudge, step_nudge

    def _result(self, value: Any) -> Any:
        value = _widen(value)
        is_float = isinstance(value, torch.Tensor) and value.dtype == torch.float64
        return _nudged(value, self._step_nudge) if self._step_nudge and is_float else value

    def intercept(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if func.is_view or written_tensors(func, args, kwargs):
            return func(*args, **kwargs)
        # An angle may come of integers alone, and a large one is ill conditioned.
        if self._angle_nudge and operator_name(func) in ("sin", "cos"):
            args = (_nudged(args[0].double(), self._angle_nudge),)
        return tree_map(self._result, func(*tree_map(_widen, args), **tree_map(_widen, kwargs)))


def _attend_by_heads(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    *rest: Any,
    **options: Any,
) -> torch.Tensor:
    attend: Callable[..., torch.Tensor] = torch.nn.functional.scaled_dot_product_attention
    if not query.ndim == key.ndim == value.ndim == 4 or key.shape[1] != value.shape[1]:
        return attend(query, key, value, attn_mask, *rest, **options)
    count = min(query.shape[1], key.shape[1])
    masks: Any = [attn_mask] * count
    if attn_mask is not None and attn_mask.ndim >= 3 and attn_mask.shape[-3] > 1:
        masks = attn_mask.chunk(count, -3)
    parts = zip(*(x.chunk(count, 1) for x in (query, key, value)), masks, strict=True)
    if torch.is_grad_enabled():  # Autograd would keep the scores of every head.
        attend = functools.partial(
            checkpoint, attend, use_reentrant=False, preserve_rng_state=False
        )
    return torch.cat([attend(*part, *rest, **options) for part in parts], 1)


class _AttentionByHeads(TorchFunctionMode):
    """No fused kernel takes float64, and the scores of all heads at once would not fit."""

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        attends = func is torch.nn.functional.scaled_dot_product_attention
        return (_attend_by_heads if attends else func)(*args, **(kwargs or {}))


def can_run_precisely(problem: Problem, memory_bytes: int) -> bool:
    # A GPU reports that it is out of memory, but the host kills the process.
    fits = problem.device.type == "cuda" or 16 * problem.trace.peak_elements < memory_bytes
    return fits and problem.bytes <= LARGEST_OP_BYTES and not problem.trace.reads_float_bits


def run_precisely(
    problem: Problem,
    inputs: Inputs,
    nudge: Callable[[torch.dtype], float] | None = None,
    exact: tuple[int, ...] = (),
    step_nudge: float = 0,
) -> list[torch.Tensor] | None:
    """The results in float64, or None where the op cannot run so.

    `nudge` first changes each input but the `exact` ones by a random fraction, up to what it gives
    for the input's type. `step_nudge` does the same to each operator's result.
    """
    try:
        wide = {i: _widen(tensor) for i, tensor in enumerate(inputs.tensors)}
        for i, tensor in wide.items():
            if nudge and tensor.dtype == torch.float64 and i not in exact:
                wide[i] = _nudged(tensor, nudge(inputs.tensors[i].dtype))
        angle_nudge = min(nudge(torch.float64), LARGEST_ANGLE_NUDGE) if nudge else 0
        with _Widening(angle_nudge, step_nudge), _AttentionByHeads():
            results = problem.run(inputs.replace(wide))
        # Float32 holds the truth about a narrower output well enough, in half the memory.
        return [
            result.float() if result.dtype == torch.float64 and slot.dtype.itemsize < 4 else result
            for result, slot in zip(results, problem.results, strict=True)
        ]
    except (OracleError, torch.cuda.OutOfMemoryError):
        return None
    finally:
        release_cached_memory(problem.device)
