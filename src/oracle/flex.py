"""Stands in for FlexAttention where its operators must be seen, since it runs them compiled."""

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

import torch

_MODULE = "torch.nn.attention.flex_attention"


def _at_every_index(function: Callable[..., Any], shape: torch.Size, *score: torch.Tensor) -> Any:
    from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex

    for axis in reversed(range(4)):
        axes = [0] * len(score) + [0 if i == axis else None for i in range(4)]
        function = torch.vmap(function, in_dims=tuple(axes))
    with TransformGetItemToIndex():
        return function(*score, *(torch.arange(size) for size in shape))


def _written_out(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Callable[..., torch.Tensor],
    block_mask: tuple[Any, ...],
    scale: float,
    *_: Any,
) -> tuple[torch.Tensor, ...]:
    """The result, and each row's log-sum-exp and maximum to the base 2."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    wide = torch.promote_types(query.dtype, torch.float32)
    score = query.to(wide) @ key.to(wide).mT * scale
    with query.device:
        visible = _at_every_index(block_mask[-1], score.shape)
        score = _at_every_index(score_mod, score.shape, score).where(visible, -math.inf)
    result = torch.ops.aten._safe_softmax(score, -1).to(value.dtype) @ value
    return result, score.logsumexp(-1) / math.log(2), score.amax(-1) / math.log(2)


def flex_attention_written_out() -> AbstractContextManager[Any]:
    if _MODULE not in sys.modules:
        return nullcontext()
    return mock.patch.multiple(
        sys.modules[_MODULE],
        flex_attention_hop=_written_out,
        _FLEX_ATTENTION_DISABLE_COMPILE_DEBUG=True,
        _validate_device=lambda *_: None,
    )
