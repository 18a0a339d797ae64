"""Makes torch.autocast mean the op's device, and gives the meta device its casts."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_unflatten

from .tensors import storage_key, tensors_in
from .trace import OperatorMode, operator_name

# The device that a dry run stands for. Autocast's rules differ: softmax is float32 only on a GPU.
TARGET = os.environ.get("HAWKEYE_TARGET_DEVICE", "cpu")

_device_type = "cpu"
requested: set[torch.dtype] = set()  # The types of the regions made since this was cleared.
_initialize, _enter, _exit = (
    torch.autocast.__init__,
    torch.autocast.__enter__,
    torch.autocast.__exit__,
)


def direct_to(device: torch.device) -> None:
    global _device_type
    _device_type = device.type


@functools.wraps(_initialize)
def _initialize_redirected(
    self: Any, device_type: str, dtype: torch.dtype | None = None, *args: Any, **kwargs: Any
) -> None:
    wanted = TARGET if _device_type == "meta" else _device_type
    if device_type not in ("cpu", "cuda", "meta"):
        return _initialize(self, device_type, dtype, *args, **kwargs)
    dtype = dtype or torch.get_autocast_dtype(wanted if device_type == "meta" else device_type)
    # Made for a GPU that is absent, it would turn itself off.
    _initialize(self, "cpu" if _device_type == "meta" else wanted, dtype, *args, **kwargs)
    self.device = wanted
    if self._enabled:
        requested.add(dtype)


torch.autocast.__init__ = _initialize_redirected  # type: ignore[method-assign]


class _Casts(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: list[tuple[str, list[torch.dtype]]] = []
        self.by_storage: dict[int, torch.dtype] = {}

    def intercept(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        self.operators.append((operator_name(func), [t.dtype for t in tensors_in(result)]))
        if operator_name(func) == "_to_copy":
            self.by_storage.setdefault(storage_key(args[0]), result.dtype)
        return result


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype.is_floating_point


def _casts_for(call: Callable[[list[Any]], Any], leaves: list[Any]) -> dict[int, torch.dtype]:
    """What autocast does to these arguments, seen on fake tensors of the target device."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    def example(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return torch.empty([*map(example, leaf.shape)], dtype=leaf.dtype, device=TARGET)
        return leaf.node.hint if isinstance(leaf, torch.SymInt | torch.SymFloat) else leaf

    with torch._C.DisableTorchFunction(), _disable_current_modes(), FakeTensorMode():
        fakes = [example(leaf) for leaf in leaves]
        with _Casts() as cast:
            results = [result for result in tensors_in(call(fakes)) if _is_float(result)]
        floats = {i: fake for i, fake in enumerate(fakes) if _is_float(fake)}
        try:
            with torch._C._DisableAutocast(), _Casts() as plain:
                call(fakes)
            if plain.operators == cast.operators:
                return {}
        except RuntimeError:
            pass  # The arguments' types agree only once they are cast.
    casts = {i: cast.by_storage.get(storage_key(fake)) for i, fake in floats.items()}
    # Softmax and the sums are given a wider result type instead.
    return {i: dtype for i, dtype in casts.items() if dtype} or {
        i: result.dtype for i in floats for result in results[:1]
    }


class _ExplicitCasts(TorchFunctionMode):
    """Autocast passes meta tensors by, so this writes its casts out."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        leaves, structure = tree_flatten((args, kwargs or {}))

        def call(values: list[Any]) -> Any:
            given, named = tree_unflatten(values, structure)
            return func(*given, **named)

        is_plain = func is torch.Tensor.to or func.__name__ in ("__get__", "__getitem__")
        if is_plain or not torch.is_autocast_enabled(TARGET) or not any(map(_is_float, leaves)):
            return func(*args, **(kwargs or {}))
        for i, dtype in _casts_for(call, leaves).items():
            leaves[i] = leaves[i].to(dtype)
        return call(leaves)


@contextmanager
def on_meta() -> Iterator[None]:
    modes: list[_ExplicitCasts] = []
    depth = 0

    def enter(self: Any) -> Any:
        nonlocal depth
        _enter(self)
        if not modes and self._enabled:
            modes.append(_ExplicitCasts().__enter__())
        depth += len(modes)
        return self

    def leave(self: Any, *raised: Any) -> Any:
        nonlocal depth
        depth -= len(modes)
        if modes and depth == 0:
            modes.pop().__exit__(*raised)
        return _exit(self, *raised)

    is_enabled = torch.is_autocast_enabled

    def is_enabled_on(device_type: str = TARGET) -> bool:
        return is_enabled(TARGET if device_type == "meta" else device_type)

    # A meta operator may import Dynamo, which would then know only our stand-in, and break
    # torch.compile's graphs at the real one. An op that asks without Dynamo is run on the CPU.
    query = is_enabled_on if "torch._dynamo" in sys.modules else is_enabled
    with (
        mock.patch.multiple(torch.autocast, __enter__=enter, __exit__=leave),
        mock.patch("torch.is_autocast_enabled", query),
    ):
        yield
