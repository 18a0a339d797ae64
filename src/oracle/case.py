"""One set of inputs, what the op makes of them, and how close a kernel has to come."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property

import torch

from .alternatives import Alternatives
from .compare import Errors, Yardstick
from .decisions import SELECTING, Decisions, Steering, survey_decisions
from .errors import OracleError
from .kinks import SeparateBias
from .own_check import has_own_check, objection_to
from .precise import can_run_precisely, nearby, run_precisely
from .problem import Inputs, Problem, Slot
from .request import OpRequest
from .tensors import COMPUTE_DTYPES, byte_count, same_bytes
from .variation import Variation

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
GROSS_ERROR = 0.5
# A few roundings in float32, the type that kernels accumulate in.
ACCUMULATION_NUDGE = 2**-22
# On a pattern, a kernel may err as if its inputs were off by this much: one rounding of a 16-bit
# intermediate, or a long sum's worth in a wider type.
PATTERN_NUDGES = {
    torch.float64: 2**-46,
    torch.float32: 2**-18,
    torch.float16: 2**-11,
    torch.bfloat16: 2**-8,
}
# A few dozen roundings in float32: what is left of the floor when a step is small beside its start.
LEAST_STEP_FLOOR = 2**-19
# So small an output can be near zero by chance, which says nothing of the terms that made it.
FEW_ELEMENTS = 256
# So can the op's own error in it. If errors are normal, a kernel that errs just as much is refused
# in one case of 2,000 with these further draws, and in one of five without them.
OWN_ERROR_DRAWS = 8
# A gradient has cancelled out if so small a change in each step outweighs it.
VANISHING_NUDGE = 2**-20
EXACT = Errors(0.0, 0.0)


def is_exact(dtype: torch.dtype) -> bool:
    """Integers, booleans, and packed types that PyTorch cannot compute with."""
    return dtype not in (*COMPUTE_DTYPES, torch.float8_e4m3fn, torch.float8_e5m2)


def _has_few_floats(slot: Slot) -> bool:
    return not is_exact(slot.dtype) and math.prod(slot.shape) <= FEW_ELEMENTS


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
    conditioning: Errors = EXACT


def _overflowing_like(
    expectation: Expectation, truth: torch.Tensor, got: torch.Tensor
) -> torch.Tensor:
    """Where a step of autograd overflows, the true gradient is as right as its infinity."""
    want = expectation.yardstick.want
    is_true = Yardstick(truth).element_errors(got) <= expectation.tolerance.element
    return torch.where(is_true & ~want.isfinite(), want.to(got.dtype), got)


@dataclass(frozen=True)
class Finding:
    """One result of one call, verified."""

    slot: Slot
    passed: bool
    errors: Errors = EXACT
    tolerance: Errors = EXACT
    settled: torch.Tensor | None = None  # The result, less what open decisions explain.
    objection: str = ""  # From the op's own check.


class Case:
    def __init__(
        self,
        label: str,
        problem: Problem,
        inputs: Inputs,
        memory_bytes: int,
        stepped: dict[int, set[int]] | None = None,
        pattern: Variation | None = None,
    ) -> None:
        """`stepped` has, for a result that is an input plus a step, those inputs."""
        self.label = label
        self.problem = problem
        self.inputs = inputs
        self.is_pattern = pattern is not None
        self._pattern = pattern
        self._rounds_coarsely = pattern is not None and not pattern.is_sharp
        self._exact = pattern.exact if pattern else ()
        self._memory_bytes = memory_bytes
        self._stepped = stepped or {}
        self._precise = can_run_precisely(problem, memory_bytes)
        self._selects = bool(SELECTING & set(problem.trace.operators))
        self._claimed: dict[int, torch.Tensor] = {}

    @cached_property
    def own(self) -> list[torch.Tensor]:
        """The results in the op's own precision."""
        return self.problem.run(self.inputs)

    @cached_property
    def _decisions(self) -> Decisions:
        return survey_decisions(self.problem, self.inputs, {})[0]

    def _run_precisely(
        self, nudge: Callable[[torch.dtype], float] | None = None
    ) -> list[torch.Tensor] | None:
        """It selects what the op's own run does, or a near tie would pass for a large error."""
        with Steering(self._decisions) if self._selects else nullcontext():
            return run_precisely(self.problem, self.inputs, nudge, self._exact)

    @cached_property
    def truth(self) -> list[torch.Tensor] | None:
        return self._run_precisely() if self._precise else None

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
            # Nor how much the op itself errs in a column that a large weight scales.
            yardstick = Yardstick(own, by_columns=True)
            return Expectation(yardstick, EXACT, _overridden(floor, self.problem.request), [])
        truth = self.truth[position]
        yardstick = Yardstick(truth)
        own_error = yardstick.measure(own)
        if math.isinf(own_error.norm):
            # The op overflows where float64 does not. Its own infinities are then the answer.
            wide = own.to(truth.dtype)
            yardstick = Yardstick(torch.where(wide.isfinite() & truth.isfinite(), truth, wide))
            own_error = yardstick.measure(own)
        # Its own rounding errors may also happen to leave 0, which is an error of just 1.
        if slot.role == "gradient" and (own_error.norm > 0.99 or not yardstick.norm):
            yardstick = Yardstick(yardstick.want, self._cancelled_norm(position, yardstick))
            own_error = yardstick.measure(own)
        floor = self._floor_for_step(floor, position, yardstick)
        return Expectation(yardstick, own_error, self._admitting(floor, own_error, slot), [own])

    @cached_property
    def _disturbed(self) -> list[torch.Tensor] | None:
        return run_precisely(self.problem, self.inputs, step_nudge=VANISHING_NUDGE)

    @cached_property
    def _with_separate_bias(self) -> list[torch.Tensor]:
        with SeparateBias():
            return self.problem.run(self.inputs)

    def _allow_for_separate_bias(self, position: int, slot: Slot) -> None:
        expectation, other = self.expectations[position], self._with_separate_bias[position]
        error = expectation.yardstick.measure(other)
        if math.isfinite(error.norm) and not any(x is other for x in expectation.also_right):
            expectation.tolerance = self._admitting(expectation.tolerance, error, slot)
            expectation.also_right.append(other)

    def _cancelled_norm(self, position: int, truth: Yardstick) -> float:
        """The size of a gradient's terms, if they cancel, as for the bias of an attention's keys.

        Such a gradient is all rounding error, and cannot be measured against itself.
        """
        if self._disturbed is None:
            return 0
        moved = Yardstick(self._disturbed[position] - truth.want).norm
        return moved / VANISHING_NUDGE if moved > truth.norm else 0

    def _admitting(self, tolerance: Errors, error: Errors, slot: Slot) -> Errors:
        limit = tolerance | error * OWN_ERROR_MULTIPLE
        if not _has_few_floats(slot):
            # One element that rounds across a threshold must not excuse all the others.
            limit = Errors(limit.norm, min(limit.element, LOOSEST.element))
        return _overridden(limit, self.problem.request)

    def _floor_for_step(self, floor: Errors, position: int, truth: Yardstick) -> Errors:
        """An optimizer's step must not hide under the weight that it is added to."""
        starts = [self.inputs.tensors[i] for i in self._stepped.get(position, ())]
        step = min((truth.measure(start).norm for start in starts), default=1)
        return Errors(min(floor.norm, max(floor.norm * step, LEAST_STEP_FLOOR)), floor.element)

    def _allow_for_conditioning(self, position: int, slot: Slot) -> None:
        """Widens the tolerance by what rounding the inputs does to the exact result."""
        expectation = self.expectations[position]
        if expectation.nudged or self.truth is None:
            return
        expectation.nudged = True
        floor = floor_for(slot.dtype, self.problem.request).norm
        few = _has_few_floats(slot)
        least = floor / OWN_ERROR_MULTIPLE if few else min(ACCUMULATION_NUDGE, floor / 64)
        narrowest = max(
            PATTERN_NUDGES.get(each, 0) for each in [slot.dtype, *self.problem.autocast_dtypes]
        )

        def nudge(dtype: torch.dtype) -> float:
            if not self._rounds_coarsely:
                return least
            return max(
                least, narrowest, PATTERN_NUDGES[dtype], floor / 4 * self.problem.request.allow_tf32
            )

        for _ in range(4 if few or self.is_pattern else 1):
            if results := self._run_precisely(nudge):
                moved = expectation.yardstick.measure(results[position])
                if math.isfinite(moved.norm):
                    expectation.tolerance = self._admitting(expectation.tolerance, moved, slot)
                    expectation.conditioning |= moved if self.is_pattern else EXACT

    @cached_property
    def _own_errors_nearby(self) -> list[dict[int, torch.Tensor]]:
        """For each draw: the op's own small results less the true ones, by position."""
        few = [i for i, slot in enumerate(self.problem.results) if _has_few_floats(slot)]
        draws = []
        for _ in range(OWN_ERROR_DRAWS):
            inputs = nearby(self.inputs, self._exact)
            case = Case(self.label, self.problem, inputs, self._memory_bytes)
            with suppress(OracleError):
                if case.truth is not None:
                    draws.append({i: case.own[i].double() - case.truth[i] for i in few})
        return draws

    def _allow_for_chance(self, position: int, slot: Slot) -> None:
        """Large steps that cancel leave errors that no change of the inputs shows in float64."""
        expectation = self.expectations[position]
        for draw in self._own_errors_nearby:
            error = expectation.yardstick.measure(expectation.yardstick.want + draw[position])
            if math.isfinite(error.norm):
                expectation.tolerance = self._admitting(expectation.tolerance, error, slot)

    def is_telling(self) -> bool:
        """Whether the op is well enough conditioned here for a comparison to mean something."""
        if has_own_check(self.problem):
            answers = [self.own, self.truth or self.own]
            return not any(objection_to(self.problem, self.inputs, x, self.own) for x in answers)
        request = self.problem.request
        return all(
            expectation.tolerance.norm
            <= max(
                LOOSEST.norm,
                2 * _overridden(floor_for(self.problem.results[i].dtype, request), request).norm,
            )
            and (expectation.own_error | expectation.conditioning).element * OWN_ERROR_MULTIPLE
            <= LOOSEST.element
            for i, expectation in self.expectations.items()
        )

    def holds_against(self, findings: list[Finding]) -> bool:
        """A tolerance that had to be widened past all meaning excuses all but gross errors."""
        gross = (x.errors.norm > max(GROSS_ERROR, 4 * x.tolerance.norm) for x in findings)
        failed = ((i, each) for i, each in enumerate(findings) if not each.passed)
        return any(gross) or (
            self.is_telling() and not all(self._rounding_explains(*each) for each in failed)
        )

    def _rounding_explains(self, position: int, finding: Finding) -> bool:
        """Whether one rounding to 16 bits makes elements leap, and does as much harm as was done.

        The op's own run need not show it: a near tie in a sharp softmax flips only now and then.
        """
        dtype = finding.slot.dtype
        if self.is_pattern or self.truth is None or dtype not in (torch.float16, torch.bfloat16):
            return False
        if has_own_check(self.problem):
            return False
        yardstick, moved = self.expectations[position].yardstick, EXACT
        for _ in range(4):
            if results := self._run_precisely(lambda _: PATTERN_NUDGES[dtype]):
                moved |= yardstick.measure(results[position])
        return moved.element > LOOSEST.element and finding.errors.norm <= moved.norm < math.inf

    def _settled(
        self, position: int, got: torch.Tensor, wrong: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        def run(steering: Steering) -> torch.Tensor | None:
            with steering, suppress(OracleError):
                precise = self.truth is not None
                results = (run_precisely if precise else Problem.run)(self.problem, self.inputs)
                return results[position] if results else None
            return None

        expectation = self.expectations.get(position)
        want = expectation.yardstick.want if expectation else self.own[position]
        decisions, claimed = self._decisions, self._claimed
        return Alternatives(decisions, claimed, want, run, wrong, self.is_pattern).settle(got)

    def _verify_exact(self, position: int, got: torch.Tensor) -> Finding:
        slot, own = self.problem.results[position], self.own[position]
        if same_bytes(got, own) or slot.dtype.is_floating_point:
            return Finding(slot, same_bytes(got, own))
        if slot.dtype == torch.bool:
            got = got.view(torch.uint8)
        settled = self._settled(position, got, lambda answer: answer != own)
        wrong = settled != own
        # A long computation may err by more than the slack, and other steps jump too: bucketize.
        floors = [NORM_FLOORS[t.dtype] for t in self.inputs.tensors if t.dtype in NORM_FLOORS]
        ranks_inputs = any(each.is_used and not each.slack for each in self._decisions.selections)
        if floors and self.truth is not None and not ranks_inputs:
            for nudge in (None, *[lambda _: max(floors) / 4] * 12):
                if wrong.any() and (
                    results := run_precisely(self.problem, self.inputs, nudge, self._exact)
                ):
                    wrong &= got != results[position]
        return Finding(slot, not wrong.any(), settled=torch.where(wrong, got, own).view(slot.dtype))

    def _verify_float(self, position: int, got: torch.Tensor) -> Finding:
        slot, expectation = self.problem.results[position], self.expectations[position]
        yardstick = expectation.yardstick
        if slot.role == "gradient" and yardstick.non_finite and self.truth is not None:
            got = _overflowing_like(expectation, self.truth[position], got)
        errors = yardstick.measure(got)
        if errors.within(expectation.tolerance) or not math.isfinite(errors.norm):
            return Finding(
                slot, errors.within(expectation.tolerance), errors, expectation.tolerance
            )

        def wrong(answer: torch.Tensor) -> torch.Tensor:
            is_close = yardstick.measure(answer).norm <= expectation.tolerance.norm
            return yardstick.element_errors(answer) > (
                expectation.tolerance.element if is_close else expectation.tolerance.norm
            )

        # These steps cost further runs, and can only turn a failure into a pass.
        got = self._settled(position, got, wrong)
        if not yardstick.measure(got).within(expectation.tolerance):
            self._allow_for_conditioning(position, slot)
            if slot.role == "gradient" and self._decisions.threshold_slack:
                self._allow_for_separate_bias(position, slot)
        errors = yardstick.measure(got, expectation.also_right)
        if self.truth and _has_few_floats(slot) and not errors.within(expectation.tolerance):
            self._allow_for_chance(position, slot)
        return Finding(
            slot, errors.within(expectation.tolerance), errors, expectation.tolerance, got
        )

    def verify(self, position: int, got: torch.Tensor) -> Finding:
        """One result, as if the others were the op's own."""
        slot = self.problem.results[position]
        if has_own_check(self.problem):
            return self.verify_all([*self.own[:position], got, *self.own[position + 1 :]])[position]
        return (self._verify_exact if is_exact(slot.dtype) else self._verify_float)(position, got)

    def verify_all(self, results: list[torch.Tensor]) -> list[Finding]:
        if has_own_check(self.problem):
            objection = objection_to(self.problem, self.inputs, results, self.own)
            return [
                Finding(slot, not objection, objection=objection) for slot in self.problem.results
            ]
        return [self.verify(position, got) for position, got in enumerate(results)]

    def following(self, results: list[torch.Tensor]) -> "Case":
        """This case as it goes with the indices among `results`, wherever they are right."""
        integers = (i for i, slot in enumerate(self.problem.results) if is_exact(slot.dtype))
        if not self._selects or all(same_bytes(results[i], self.own[i]) for i in integers):
            return self
        claimed = {
            number: results[selection.position]
            for number, selection in enumerate(self._decisions.selections)
            if selection.position is not None
        }
        if not claimed:
            return self
        case = Case(
            self.label,
            self.problem,
            self.inputs,
            self._memory_bytes,
            self._stepped,
            self._pattern,
        )
        case._claimed = claimed
        case._decisions, case.own = survey_decisions(self.problem, self.inputs, claimed)
        return case
