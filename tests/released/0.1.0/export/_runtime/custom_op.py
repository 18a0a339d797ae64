"""The kernel as a torch.library operator, and the decision whether a device may run it."""

import functools
import itertools
import os
import warnings

import torch

from .kernel import Kernel
from .library import MANIFEST, Unavailable

_UPDATED: list[int] = MANIFEST["interface"]["updated"]
_warned: set[str] = set()


@functools.cache
def _kernel() -> Kernel:
    return Kernel()


def refresh() -> None:
    """Forgets repacked weights. Needed only after a change through `.data`, which is unseen."""
    if _kernel.cache_info().currsize:
        _kernel().prepared.clear()


def _launch(inputs: list[torch.Tensor], written: list[torch.Tensor], scalars: list[float]) -> None:
    inputs = list(inputs)
    for position, tensor in zip(_UPDATED, written, strict=False):
        inputs.insert(position, tensor)
    outputs, device = written[len(_UPDATED) :], written[0].device
    if reason := _device_obstacle(device.type, device.index):
        raise Unavailable(reason)
    if device.type == "cpu" or device.index == torch.cuda.current_device():
        _kernel().launch(inputs, outputs, scalars)
    else:
        with torch.cuda.device(device):
            _kernel().launch(inputs, outputs, scalars)


@functools.cache
def _device_obstacle(kind: str, index: int | None) -> str:
    chip = kind
    if kind == "cuda":
        card = torch.cuda.get_device_properties(index)
        chip = (
            card.gcnArchName.split(":")[0] if torch.version.hip else f"sm_{card.major}{card.minor}"
        )
    if chip != MANIFEST["runs_on"]:
        return f"it is for {MANIFEST['runs_on']}, and the tensors are on {chip}"
    try:
        _kernel()
    except Unavailable as error:
        return str(error)
    if not MANIFEST["verified"]:
        warnings.warn(f"{MANIFEST['name']}: this kernel was never verified.", stacklevel=2)
    return ""


# torch.compile runs the next two while it traces, and keeps them out of its graph.


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def device_obstacle(kind: str, index: int | None) -> str:
    """Why the kernel cannot run on this device; empty if it can."""
    return _device_obstacle(kind, index)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def announce_fallback(reason: str) -> bool:
    message = f"{MANIFEST['name']}: the exported kernel is not used, because {reason}."
    if os.environ.get("HAWKEYE_STRICT", "0") not in ("", "0"):
        raise RuntimeError(f"{message} HAWKEYE_STRICT forbids the fallback to PyTorch.")
    if not _warned:
        _warned.add(reason)
        warnings.warn(f"{message} PyTorch runs this and any further such calls.", stacklevel=3)
    return True


def _free_namespace() -> str:
    """Another export of the same op may be loaded already."""
    package = MANIFEST["package"]
    names = itertools.chain([package], (f"{package}_{n}" for n in itertools.count(2)))
    return next(name for name in names if not hasattr(getattr(torch.ops, name), "run"))


_namespace = _free_namespace()
_library = torch.library.Library(_namespace, "FRAGMENT")
# `written` is the inputs that the op updates, then the outputs; `inputs` is the other inputs.
_library.define("run(Tensor[] inputs, Tensor(a!)[] written, float[] scalars) -> ()")
_library.impl("run", _launch, "CompositeExplicitAutograd")
_library.impl("run", lambda inputs, written, scalars: None, "Meta")
run = getattr(torch.ops, _namespace).run.default
