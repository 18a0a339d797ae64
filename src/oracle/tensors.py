"""Small facts about tensors, and ways to walk large ones."""

import time
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# In the order of hawkeye_dtype in kernel.h.
KERNEL_DTYPES = (
    "float32", "float64", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu",
    "float4_e2m1fn_x2", "int8", "uint8", "int16", "int32", "int64", "bool",
)  # fmt: skip

# The types that ops compute in. FP8 and FP4 are storage: casting to them is part of the maths.
COMPUTE_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)

INTEGER_DTYPES = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64)

_BYTES_AT_ONCE = 1 << 28


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def byte_count(tensor: torch.Tensor) -> int:
    return tensor.numel() * tensor.element_size()


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def storage_key(tensor: torch.Tensor) -> int:
    """Equal for views of one storage, on the meta device too."""
    return int(tensor.untyped_storage()._cdata)


def flat(tensor: torch.Tensor) -> torch.Tensor:
    """The elements in row-major order; a view if the tensor is dense."""
    return tensor.contiguous().as_strided((tensor.numel(),), (1,))


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return flat(tensor).view(torch.uint8)


def same_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    first, second = as_bytes(first), as_bytes(second)
    if all(t.numel() % 8 == 0 and t.storage_offset() % 8 == 0 for t in (first, second)):
        first, second = first.view(torch.int64), second.view(torch.int64)
    step = _BYTES_AT_ONCE // first.element_size()
    return all(map(torch.equal, first.split(step), second.split(step)))


def is_uniform(tensor: torch.Tensor) -> bool:
    """Whether all elements are the same."""
    return bool((tensor == tensor.flatten()[0]).all())


def has_nan(tensor: torch.Tensor) -> bool:
    if tensor.dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        tensor = tensor.half()
    return tensor.dtype in COMPUTE_DTYPES and bool(tensor.isnan().any())


def has_infinity(tensor: torch.Tensor) -> bool:
    return tensor.dtype in COMPUTE_DTYPES and bool(tensor.isinf().any())


def work_seconds(device: torch.device) -> float:
    """A clock for budgets. On the host it counts only work, so a busy machine loses no cases."""
    return time.thread_time() if device.type == "cpu" else time.perf_counter()


def is_crowded(device: torch.device) -> bool:
    """Whether other processes hold a quarter of a GPU's memory. Each may need much for its turn."""
    if device.type != "cuda":
        return False
    free, total = torch.cuda.mem_get_info()
    return total - free - torch.cuda.memory_reserved() > total / 4


def release_cached_memory(device: torch.device, above: int = 4 << 30) -> None:
    """PyTorch keeps what it has freed, but the arena and the runner allocate outside it."""
    if (
        device.type == "cuda"
        and torch.cuda.memory_reserved() - torch.cuda.memory_allocated() > above
    ):
        torch.cuda.empty_cache()
