"""Calls a kernel on hawkeye's emulator with a test's own tensors.

`--emulate` draws its own inputs. This is for tests that need others, such as NaN where a kernel
must not read, or many shapes for the price of one build.
"""

import ctypes
import functools
import mmap
import os
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from conftest import ROOT, needs_hip, needs_nvcc
from worker_protocol import Worker

UNSUPPORTED = -1
DTYPES = {
    torch.float32: 0,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.float8_e4m3fn: 4,
    torch.uint8: 9,
    torch.int32: 11,
    torch.int64: 12,
    torch.bool: 13,
}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int),
        ("ndim", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
    )


class Call(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.POINTER(Tensor)),
        ("n_in", ctypes.c_int32),
        ("n_arguments", ctypes.c_int32),
        ("outputs", ctypes.POINTER(Tensor)),
        ("n_out", ctypes.c_int32),
        ("scalars", ctypes.c_void_p),
        ("n_scalars", ctypes.c_int32),
        ("workspace", ctypes.c_void_p),
        ("prepared", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
    )


class Saving(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.c_uint64),
        ("outputs", ctypes.c_uint64),
        ("bytes", ctypes.c_size_t),
    )


class Gradients(ctypes.Structure):
    _fields_ = (
        ("upstream", ctypes.POINTER(Tensor)),
        ("of_inputs", ctypes.POINTER(Tensor)),
        ("unwanted", ctypes.c_uint64),
        ("saved", ctypes.c_void_p),
    )


class Span(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("bytes", ctypes.c_size_t))


class KernelError(Exception):
    """The kernel hung, crashed, or broke a rule of the instruction set."""


class UnsupportedError(Exception):
    """The kernel declined the call."""


@dataclass
class Linked:
    library: str
    emulator: str
    setting: str


@dataclass
class Backward:
    """Asks for a backward pass. As with `--backward`, the last inputs are then the upstream
    gradients, and the last outputs the gradients."""

    arguments: int
    unwanted: int = 0


def described(tensors: list[torch.Tensor]) -> ctypes.Array[Tensor]:
    return (Tensor * len(tensors))(
        *(Tensor(t.data_ptr(), DTYPES[t.dtype], t.ndim, tuple(t.shape)) for t in tensors)
    )


def shared_like(tensor: torch.Tensor) -> torch.Tensor:
    """In memory that a child process can write."""
    memory = torch.frombuffer(mmap.mmap(-1, tensor.nbytes + 1), dtype=torch.uint8)
    return memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)


def planted(source: str, right: str, wrong: str) -> str:
    """With a mistake in it, or in a copy of a header, whose guard keeps the real one out."""
    if right in source:
        return source.replace(right, wrong)
    names = re.findall(r"#include <(hawkeye/.*)>", source)
    for name in names:
        if right in (header := (ROOT / "include" / name).read_text()):
            return header.replace(right, wrong) + source
        names += [
            each for each in re.findall(r"#include <(hawkeye/.*)>", header) if each not in names
        ]
    raise AssertionError(f"nothing has `{right}`")


def _step(
    kernel: ctypes.CDLL, call: Call, gradients: Gradients, allocate: Callable[[int], int]
) -> int:
    if hasattr(kernel, "hawkeye_forward"):
        kernel.hawkeye_saves.restype = Saving
        gradients.saved = allocate(kernel.hawkeye_saves(ctypes.byref(call)).bytes)
        returned = kernel.hawkeye_forward(ctypes.byref(call), ctypes.c_void_p(gradients.saved))
    else:
        returned = kernel.hawkeye_run(ctypes.byref(call))
    if hasattr(kernel, "hawkeye_backward_workspace"):
        call.workspace = allocate(kernel.hawkeye_backward_workspace(ctypes.byref(call)))
    return returned or kernel.hawkeye_backward(ctypes.byref(call), ctypes.byref(gradients))


def _call(
    linked: Linked,
    inputs: list[torch.Tensor],
    outputs: list[torch.Tensor],
    backward: Backward | None,
    all_units: bool,
) -> int | str:
    """In a child, by the runner's steps. Gives what the kernel returned, or the fault."""
    device = ctypes.CDLL(linked.emulator)
    device.hk_fingerprint.restype = ctypes.c_char_p
    device.hk_open(0)
    device.hk_use_all_units(all_units)
    kernel = ctypes.CDLL(linked.library)
    spans = []

    def allocate(size: int) -> int:
        address = ctypes.c_void_p()
        device.hk_allocate(ctypes.c_size_t(size), ctypes.byref(address))
        spans.append(Span(address, size))
        device.hk_expose((Span * len(spans))(*spans), len(spans))
        return address.value

    def copy(to: int, source: int, size: int) -> None:
        device.hk_copy(ctypes.c_void_p(to), ctypes.c_void_p(source), ctypes.c_size_t(size))

    ins, outs = described(inputs), described(outputs)
    for entry, tensor in zip([*ins, *outs], inputs + outputs, strict=True):
        entry.data = allocate(tensor.nbytes)
    for entry, tensor in zip(ins, inputs, strict=True):
        copy(entry.data, tensor.data_ptr(), tensor.nbytes)
    call = Call(ins, len(inputs), len(inputs), outs, len(outputs))
    if backward:
        call.n_in = call.n_arguments = backward.arguments
        call.n_out -= backward.arguments
    if hasattr(kernel, "hawkeye_workspace"):
        call.workspace = allocate(kernel.hawkeye_workspace(ctypes.byref(call)))
    if backward:
        upstream, of_inputs = ctypes.pointer(ins[call.n_in]), ctypes.pointer(outs[call.n_out])
        returned = _step(kernel, call, Gradients(upstream, of_inputs, backward.unwanted), allocate)
    else:
        returned = kernel.hawkeye_run(ctypes.byref(call))
    if fault := device.hk_fingerprint(None, 0, 0, ctypes.byref(ctypes.c_uint64())):
        return fault.decode()
    for entry, tensor in zip([*ins, *outs], inputs + outputs, strict=True):
        copy(tensor.data_ptr(), entry.data, tensor.nbytes)
    return returned


class Emulator:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._worker = functools.cache(lambda arch: Worker(folder, arch))

    def build(self, source: str, arch: str = "sm_90") -> Linked:
        need = needs_hip if arch.startswith("gfx") else needs_nvcc
        if need.args[0]:
            pytest.skip(need.kwargs["reason"])
        worker = self._worker(arch)
        return Linked(**worker.result(worker.send("link", source=source)))

    def build_shipped(self, kernel: Path) -> Linked:
        return self.build(kernel.read_text(), architecture_of(kernel))

    def run(
        self,
        linked: Linked,
        inputs: list[torch.Tensor],
        like: list[torch.Tensor],
        seed: int,
        backward: Backward | None = None,
        all_units: bool = False,
        with_inputs: bool = False,
    ) -> list[torch.Tensor]:
        """Returns outputs of the types and shapes in `like`, and `with_inputs` then the inputs as
        the kernel left them. An odd seed lands copies early."""
        inputs = [shared_like(tensor).copy_(tensor) for tensor in inputs]
        outputs = [shared_like(each) for each in like]
        log = self.folder / "outcome"
        log.write_text("it crashed")
        if (child := os.fork()) == 0:
            try:
                name, _, chip = linked.setting.partition("=")
                os.environ[name] = f"{chip} {seed}"
                log.write_text(str(_call(linked, inputs, outputs, backward, all_units)))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        outcome = log.read_text()
        if outcome == str(UNSUPPORTED):
            raise UnsupportedError
        assert "does not model" not in outcome, outcome
        if outcome != "0":
            raise KernelError(outcome)
        return outputs + inputs if with_inputs else outputs


def slow_unless(names: Iterable[str], quick: Container[str]) -> list[object]:
    """Parameters for a test. nvcc takes seconds for each kernel that no other test builds."""
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


def architecture_of(kernel: Path) -> str:
    """A reference kernel is named after its chip, and a cell's column is."""
    return re.findall(r"sm_\d+|gfx\d+", str(kernel))[-1]
