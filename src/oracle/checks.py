"""The cases that a kernel must pass at one shape."""

import math

import torch

from .case import FEW_ELEMENTS, Case, Finding, is_exact
from .compare import Errors, Yardstick
from .errors import OracleError
from .precise import LARGEST_OP_BYTES
from .problem import Inputs, Problem
from .tensors import same_bytes
from .variation import Domain, Variation

PLAIN_CASES = 2
SLOW_DRAW_SECONDS = 0.1


class Checks:
    """Plain draws first, then the variations. Cases are kept between candidates if they fit."""

    def __init__(
        self,
        problem: Problem,
        memory_bytes: int,
        takes_logits: bool,
        shapes: int = 1,
        timed: bool = True,
    ) -> None:
        self.problem = problem
        self._memory_bytes = memory_bytes
        self._domain = Domain(problem)
        self._kept: dict[int, Case | None] = {}
        self._room = memory_bytes // (6 * shapes) if problem.bytes <= LARGEST_OP_BYTES else 0
        self._plain_tolerances: dict[int, Errors] = {}
        self._plain_non_finite = 0.0
        self.has_truth = False

        sample = problem.draw()
        self._draws_repeat = all(
            map(same_bytes, sample.tensors[: problem.argument_count], problem.draw().tensors)
        )
        self._plain = PLAIN_CASES if timed else 1
        self._variations = self._domain.variations(sample, takes_logits) if timed else []

    def __len__(self) -> int:
        return self._plain + len(self._variations)

    def _draw(self) -> Inputs:
        inputs = self.problem.draw()
        return self._domain.rotated(inputs) if self._draws_repeat else inputs

    def _new_case(self, label: str, inputs: Inputs) -> Case:
        where = f" at {self.problem.label}" if self.problem.label else ""
        return Case(label + where, self.problem, inputs, self._memory_bytes)

    def _plain_case(self) -> Case:
        case = self._new_case("fresh inputs", self._draw())
        self._plain_tolerances = {i: each.tolerance for i, each in case.expectations.items()}
        self._plain_non_finite = self._non_finite(case)
        self.has_truth = case.truth is not None
        return case

    @staticmethod
    def _non_finite(case: Case) -> float:
        return sum(each.yardstick.non_finite for each in case.expectations.values())

    def _varied_case(self, variation: Variation) -> Case | None:
        for label, change in variation.forms:
            case = self._new_case(label, change(self._draw()))
            try:
                # Without float64, nothing would show that PyTorch itself has gone wrong here.
                is_known = case.truth is not None or not self.has_truth
                is_finite = self._non_finite(case) <= 2 * self._plain_non_finite
                if is_known and is_finite and case.is_telling():
                    return case
            except OracleError:
                pass  # The op itself refuses such inputs.
            del case
        return None

    def case(self, number: int) -> Case | None:
        """None where the op overflows, or is ill conditioned, on every form of the variation."""
        if number in self._kept:
            return self._kept[number]
        case = (
            self._plain_case()
            if number < self._plain
            else self._varied_case(self._variations[number - self._plain])
        )
        size = case.bytes if case else 0
        if size <= self._room:
            self._room -= size
            self._kept[number] = case
        return case

    def is_plain(self, number: int) -> bool:
        return number < self._plain

    @property
    def draws_slowly(self) -> bool:
        return self.problem.draw_seconds > SLOW_DRAW_SECONDS and bool(self._domain.arguments)

    def unseen(self, previous: Inputs | None) -> Case:
        """Contents that no kernel has met, for one timed call; made from `previous` if given."""
        return self._new_case(
            "fresh inputs", self._domain.rotated(previous) if previous else self._draw()
        )

    def judge_timed(self, case: Case, position: int, got: torch.Tensor) -> Finding:
        """Agreement with the op's own output settles a timed call without a float64 run."""
        slot = self.problem.results[position]
        if not is_exact(slot.dtype) and math.prod(slot.shape) > FEW_ELEMENTS:
            errors = Yardstick(case.own[position]).measure(got)
            if errors.within(self._plain_tolerances[position]):
                return Finding(slot, True, errors, self._plain_tolerances[position])
        return case.judge(position, got)
