"""One set of inputs, what the op makes of them, and how close a kernel has to come."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch

from .compare import Errors, Yardstick
from .precise import can_run_precisely, run_precisely
from .problem import Inputs, Problem, Slot
from .request import OpRequest
from .tensors import COMPUTE_DTYPES, as_bytes, byte_count
from .ties import tied_elements

# A kernel may err this many times as much as the op does in its own precision.
OWN_ERROR_MULTIPLE = 3
# The least tolerance in norm. Float32's admits other orders of summation and fast exponentials, and
# refuses TF32 and half precision, which err by 2e-4 or more. The others are one unit of the type.
NORM_FLOORS = {
    torch.float64: 1e-12,
    torch.float32: 5e-5,
    torch.float16: 2**-10,
    torch.bfloat16: 2**-7,
}
FLOAT8_NORM_FLOOR = 2**-4
TF32_NORM_FLOOR = 2**-9
# Among millions of elements, rounding noise reaches about this multiple of its norm.
ELEMENT_MULTIPLE = 8
# Beyond these, a comparison proves little.
LOOSEST = Errors(norm=0.05, element=0.5)
# A few roundings in float32, the type that kernels accumulate in.
ACCUMULATION_NUDGE = 2**-22
# So small an output can be near zero by chance, which says nothing of the terms that made it.
FEW_ELEMENTS = 256
EXACT = Errors(0.0, 0.0)


def is_exact(dtype: torch.dtype) -> bool:
    """Integers, booleans, and packed types that PyTorch cannot compute with."""
    return dtype not in (*COMPUTE_DTYPES, torch.float8_e4m3fn, torch.float8_e5m2)


def floor_for(dtype: torch.dtype, request: OpRequest) -> Errors:
    norm = NORM_FLOORS.get(dtype, FLOAT8_NORM_FLOOR)
    if dtype == torch.float32 and request.allow_tf32:
        norm = TF32_NORM_FLOOR
    return Errors(norm, min(ELEMENT_MULTIPLE * norm, LOOSEST.element / 2))


def _overridden(limit: Errors, request: OpRequest) -> Errors:
    return Errors(request.norm_tolerance or limit.norm, request.element_tolerance or limit.element)


@dataclass
class Expectation:
    """What one floating-point result is measured against."""

    yardstick: Yardstick
    own_error: Errors
    tolerance: Errors
    also_right: list[torch.Tensor]
    nudged: bool = False


@dataclass(frozen=True)
class Finding:
    """One result of one call, judged."""

    slot: Slot
    passed: bool
    errors: Errors = EXACT
    tolerance: Errors = EXACT


class Case:
    def __init__(self, label: str, problem: Problem, inputs: Inputs, memory_bytes: int) -> None:
        self.label = label
        self.problem = problem
        self.inputs = inputs
        self._precise = can_run_precisely(problem, memory_bytes)

    @cached_property
    def own(self) -> list[torch.Tensor]:
        """The results in the op's own precision."""
        return self.problem.run(self.inputs)

    @cached_property
    def truth(self) -> list[torch.Tensor] | None:
        return run_precisely(self.problem, self.inputs) if self._precise else None

    @cached_property
    def expectations(self) -> dict[int, Expectation]:
        slots = enumerate(self.problem.results)
        return {i: self._calibrate(i, slot) for i, slot in slots if not is_exact(slot.dtype)}

    @property
    def bytes(self) -> int:
        return sum(map(byte_count, self.inputs.tensors + self.own + (self.truth or [])))

    def _calibrate(self, position: int, slot: Slot) -> Expectation:
        own = self.own[position]
        floor = floor_for(slot.dtype, self.problem.request)
        if self.truth is None:
            # Nothing else then shows that a float32 output went through a narrower type.
            for dtype in self.problem.autocast_dtypes:
                floor |= floor_for(dtype, self.problem.request)
            return Expectation(Yardstick(own), EXACT, _overridden(floor, self.problem.request), [])
        truth = self.truth[position]
        yardstick = Yardstick(truth)
        own_error = yardstick.measure(own)
        if math.isinf(own_error.norm):
            # The op overflows where float64 does not. Its own infinities are then the answer.
            wide = own.to(truth.dtype)
            yardstick = Yardstick(torch.where(wide.isfinite() & truth.isfinite(), truth, wide))
            own_error = yardstick.measure(own)
        return Expectation(yardstick, own_error, self._admitting(floor, own_error, slot), [own])

    def _admitting(self, tolerance: Errors, error: Errors, slot: Slot) -> Errors:
        limit = tolerance | error * OWN_ERROR_MULTIPLE
        if math.prod(slot.shape) > FEW_ELEMENTS:
            # One element that rounds across a threshold must not excuse all the others.
            limit = Errors(limit.norm, min(limit.element, LOOSEST.element))
        return _overridden(limit, self.problem.request)

    def _allow_for_conditioning(self, position: int, slot: Slot) -> None:
        """Widens the tolerance by what rounding the inputs does to the exact result."""
        expectation = self.expectations[position]
        if expectation.nudged or self.truth is None:
            return
        expectation.nudged = True
        floor = floor_for(slot.dtype, self.problem.request).norm
        few = math.prod(slot.shape) <= FEW_ELEMENTS
        for _ in range(4 if few else 1):
            nudge = floor / OWN_ERROR_MULTIPLE if few else min(ACCUMULATION_NUDGE, floor / 64)
            if results := run_precisely(self.problem, self.inputs, nudge):
                moved = expectation.yardstick.measure(results[position])
                if math.isfinite(moved.norm):
                    expectation.tolerance = self._admitting(expectation.tolerance, moved, slot)

    def is_telling(self) -> bool:
        """Whether the op is well enough conditioned here for a comparison to mean something."""
        request = self.problem.request
        return all(
            expectation.tolerance.norm
            <= max(
                LOOSEST.norm,
                2 * _overridden(floor_for(self.problem.results[i].dtype, request), request).norm,
            )
            and expectation.own_error.element * OWN_ERROR_MULTIPLE <= LOOSEST.element
            for i, expectation in self.expectations.items()
        )

    def wrong_elements(self, position: int, got: torch.Tensor) -> torch.Tensor:
        """For an exact result: the elements that neither a tie nor rounding explains."""
        own = self.own[position]
        if got.dtype.is_floating_point or got.dtype == torch.bool:
            got, own = as_bytes(got).view(got.shape), as_bytes(own).view(own.shape)
        wrong = got != own
        if not wrong.any() or self.own[position].dtype.is_floating_point:
            return wrong
        if (tied := tied_elements(self.problem, self.inputs, position, got)) is not None:
            wrong &= ~tied
        floors = [NORM_FLOORS[t.dtype] for t in self.inputs.tensors if t.dtype in NORM_FLOORS]
        if floors and self.truth is not None:
            wrong &= got != self.truth[position]
            for _ in range(12):
                if wrong.any() and (
                    results := run_precisely(self.problem, self.inputs, max(floors) / 4)
                ):
                    wrong &= got != results[position]
        return wrong

    def judge(self, position: int, got: torch.Tensor) -> Finding:
        slot = self.problem.results[position]
        if is_exact(slot.dtype):
            return Finding(slot, passed=not self.wrong_elements(position, got).any())
        expectation = self.expectations[position]
        errors = expectation.yardstick.measure(got)
        # These steps cost further runs, and can only turn a failure into a pass.
        if not errors.within(expectation.tolerance) and math.isfinite(errors.norm):
            self._allow_for_conditioning(position, slot)
            errors = expectation.yardstick.measure(got, expectation.also_right)
        return Finding(slot, errors.within(expectation.tolerance), errors, expectation.tolerance)
