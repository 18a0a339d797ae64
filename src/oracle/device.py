"""The device library of src/runner/device/device.h, through ctypes."""

import ctypes
import time
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import torch

from .errors import MachineLacks

HANDLE_BYTES = 64


class Span(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("bytes", c_size_t))


class Reading(ctypes.Structure):
    _fields_ = (("microseconds", c_double), ("fingerprint", c_uint64), ("gate_timed_out", c_int))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "hk_open": (c_int,),
    "hk_allocate": (c_size_t, POINTER(c_void_p)),
    "hk_release": (c_void_p,),
    "hk_share": (c_void_p, c_void_p),
    "hk_start_clock": (c_void_p, Span, c_double),
    "hk_stop_clock": (c_void_p, POINTER(Span), c_int, c_uint64, POINTER(Reading)),
    "hk_fingerprint": (POINTER(Span), c_int, c_uint64, POINTER(c_uint64)),
    "hk_measure_peaks": (POINTER(c_double), POINTER(c_double)),
}


def span_of(tensor: torch.Tensor) -> Span:
    return Span(tensor.data_ptr(), tensor.numel() * tensor.element_size())


class _ForeignMemory:
    def __init__(self, address: int, size: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }


class Device:
    def __init__(self, library: str, description: dict[str, Any]) -> None:
        self.is_gpu = description["target"] != "cpu"
        self.memory_bytes: int = description["memory_bytes"]
        # PyTorch calls AMD's GPUs "cuda" too.
        self.torch = (
            torch.device("cuda", description["index"]) if self.is_gpu else torch.device("cpu")
        )
        if self.is_gpu:
            if not torch.cuda.is_available():
                raise MachineLacks(
                    f"PyTorch {torch.__version__} cannot use the {description['name']}. Name a "
                    "Python whose PyTorch is "
                    "built for this GPU with --python, or use --arch cpu."
                )
            torch.cuda.set_device(self.torch)
        self._library = ctypes.CDLL(library)
        for name, arguments in _SIGNATURES.items():
            function = getattr(self._library, name)
            function.argtypes, function.restype = arguments, c_char_p
        self._library.hk_evict.argtypes, self._library.hk_evict.restype = (Span,), None
        self._call("hk_open", description["index"])

    def _call(self, name: str, *arguments: Any) -> None:
        if error := getattr(self._library, name)(*arguments):
            raise MachineLacks(f"the device failed in {name}: {error.decode()}")

    def allocate(self, size: int) -> torch.Tensor:
        """GPU memory outside PyTorch's cache: an IPC handle exposes its whole allocation."""
        address = c_void_p()
        self._call("hk_allocate", size, byref(address))
        return torch.as_tensor(_ForeignMemory(address.value or 0, size), device=self.torch)

    def release(self, memory: torch.Tensor) -> None:
        self._call("hk_release", memory.data_ptr())

    def share(self, memory: torch.Tensor) -> list[int] | None:
        handle = ctypes.create_string_buffer(HANDLE_BYTES)
        return None if self._library.hk_share(memory.data_ptr(), handle) else list(handle.raw)

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    def evict(self, tensors: list[torch.Tensor]) -> None:
        for tensor in [] if self.is_gpu else tensors:
            storage = tensor.untyped_storage()
            whole = Span(storage.data_ptr(), storage.nbytes())
            self._library.hk_evict(span_of(tensor) if tensor.is_contiguous() else whole)

    def fingerprint(self, tensors: list[torch.Tensor], seed: int) -> int:
        result = c_uint64()
        self._call(
            "hk_fingerprint",
            (Span * len(tensors))(*map(span_of, tensors)),
            len(tensors),
            seed,
            byref(result),
        )
        return result.value

    def peaks(self) -> dict[str, float]:
        bandwidth, flops = c_double(), c_double()
        self._call("hk_measure_peaks", byref(bandwidth), byref(flops))
        return {"bytes_per_second": bandwidth.value, "flops_per_second": flops.value}

    def time(
        self, call: Callable[[], Any], scrambled: torch.Tensor, gate_us: float
    ) -> tuple[Any, dict[str, Any]]:
        """One call's result and reading, by the same steps as in the runner."""
        stream = torch.cuda.current_stream().cuda_stream if self.is_gpu else None
        reading = Reading()
        self._call("hk_start_clock", stream, span_of(scrambled), gate_us)
        try:
            began = time.perf_counter()
            result = call()
            host_us = (time.perf_counter() - began) * 1e6
        finally:
            self._call("hk_stop_clock", stream, None, 0, 0, byref(reading))
        return result, {
            "time_us": reading.microseconds,
            "host_us": host_us,
            "gate_timed_out": bool(reading.gate_timed_out),
        }
