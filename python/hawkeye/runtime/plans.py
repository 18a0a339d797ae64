"""Remembers the calls that passed the guards, so that native code serves the next ones alone."""

import math
import struct
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from .native import native

MOST_PLANS = 4096


class Plan(NamedTuple):
    """`PlanField` in csrc/native.cpp."""

    kernel: tuple[Any, ...]
    order: tuple[int, ...]  # Of the kernel's inputs, among the fingerprint's tensors.
    outputs: tuple[tuple[tuple[int, ...], tuple[int, ...], torch.dtype], ...]
    scalars: list[float]
    finish: Callable[..., Any]  # (status, outputs, args, kwargs) to what forward returns.
    is_one_tensor: bool  # Then a launch that went well needs no `finish`.


def dense_type(
    shape: list[int], dtype: torch.dtype
) -> tuple[tuple[int, ...], tuple[int, ...], torch.dtype]:
    return tuple(shape), tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))), dtype


class Plans:
    """Of one kernel. The native `serve` takes their `table`."""

    def __init__(self, steps: tuple[Any, ...], guards_constructor: bool) -> None:
        self._steps = steps  # The table has only their addresses.
        self._plans: dict[bytes, Plan] = {}
        self._named: dict[int, Any] = {}
        packed = [struct.pack("nPP", owner, id(name), id(number)) for owner, name, number in steps]
        constructed = "_constructed_with" if guards_constructor else None
        self.table = self._plans, b"".join(packed), constructed

    def _watch(self, named: Any) -> None:
        """A key has this object's address, which another may take once it is gone."""
        address = id(named)

        def forget(_: object) -> None:
            self._plans.clear()
            self._named.pop(address, None)

        if address not in self._named:
            self._named[address] = named
            with suppress(TypeError):  # Held weakly if it can be, for a closure may hold a model.
                self._named[address] = weakref.ref(named, forget)

    def remember(self, call: tuple[Any, ...], inputs: list[torch.Tensor], plan: Plan) -> None:
        """`call` is the model, its args and its kwargs. The plan's order is filled in here."""
        if not (functions := native()) or not (seen := functions.fingerprint(self.table, *call)):
            return
        key, tensors, named = seen
        places = {id(tensor): place for place, tensor in enumerate(tensors)}
        if not inputs or any(id(tensor) not in places for tensor in inputs):
            return
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        for each in named:
            self._watch(each)
        self._plans[key] = plan._replace(order=tuple(places[id(tensor)] for tensor in inputs))
