"""Loads csrc/, which does the usual call without Python's costs. All works without it, slowly."""

import ctypes
import enum
import functools
import platform
import sysconfig
import types
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.nn.modules import module as every_module

from .building import Unavailable, build
from .calls import dense

# Values that are what their names say, and never change.
NAMED_TYPES = (
    types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.MethodDescriptorType,
    types.ModuleType, type, torch.dtype, enum.Enum,
)  # fmt: skip
MODULE_TABLES = ("_parameters", "_modules", "_buffers")

_HERE = Path(__file__).resolve().parent
_FLAGS = "-std=c++20 -O2 -fno-exceptions -fno-plt -fvisibility=hidden -fPIC -shared -s"


class Native(NamedTuple):
    launch: Callable[..., int | None]
    launch_unobserved: Callable[..., int | None]
    fingerprint: Callable[..., tuple[bytes, list[torch.Tensor], list[Any]] | None]
    serve: Callable[..., tuple[Any] | None]
    serve_unhooked: Callable[..., tuple[Any] | None]


def build_here() -> Path:
    sources = [file.read_text(encoding="utf-8") for file in sorted(_HERE.glob("csrc/*.[ch]*"))]
    compilers = ["$HAWKEYE_CXX", "$CXX", "c++"]
    arguments = [*_FLAGS.split(), "csrc/native.cpp"]
    return build(compilers, arguments, _HERE, [sources, platform.machine()])


def _names() -> tuple[Any, ...]:
    """`Names` in csrc/tensors.hpp."""
    core: Any = torch._C
    tracers = (
        core._is_tracing,
        core._len_torch_dispatch_stack,
        core._are_functorch_transforms_active,
    )
    unusual_modes = *tracers, core._is_any_autocast_enabled
    observers = *tracers, core._len_torch_function_stack, core._autograd._profiler_enabled
    gpu = ("_cuda_getDevice", "_cuda_getCurrentRawStream", "_cuda_isCurrentStreamCapturing")
    return (
        *(None, float, list),
        *(torch.Tensor, torch.nn.Parameter, torch.nn.Module, NAMED_TYPES),
        *(unusual_modes, observers, torch.is_grad_enabled, torch.autograd.graph.increment_version),
        *(dense, torch.uint8),
        *(core._dynamo.guards._empty_strided_cpu, core._dynamo.guards._empty_strided_cuda),
        *(getattr(core, name) if torch.cuda._is_compiled() else None for name in gpu),
        *("requires_grad", "_version", torch.Tensor.is_neg, *MODULE_TABLES),
        *(forward_ad, every_module),
        *(every_module._global_forward_hooks, every_module._global_forward_pre_hooks),
        *("_forward_hooks", "_forward_pre_hooks", "forward", "_compiled_call_impl"),
    )


def _open() -> ctypes.PyDLL:
    with suppress(OSError):
        return ctypes.PyDLL(str(_HERE / "libnative.so"))
    return ctypes.PyDLL(str(build_here()))


@functools.cache
def native() -> Native | None:
    """None if PyTorch lacks something that it uses, or it neither loads nor builds."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return None
    try:
        exchange, names = torch.Tensor.__dlpack_c_exchange_api__, _names()
        start = _open().hawkeye_native
        start.argtypes, start.restype = [ctypes.py_object] * 2, ctypes.py_object
        functions = start(exchange, names)
    except (AttributeError, OSError, ValueError, Unavailable):
        return None
    return Native(*functions) if functions else None
