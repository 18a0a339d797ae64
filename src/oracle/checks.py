"""The cases that a kernel must pass at one shape."""

import math
from contextlib import suppress

import torch

from .case import FEW_ELEMENTS, Case, Finding, is_exact
from .compare import Errors, Yardstick
from .errors import OracleError
from .graph.node import Node
from .graph.purposes import stepped_inputs
from .precise import LARGEST_OP_BYTES
from .problem import Inputs, Problem
from .screening import Screening, Unacceptable
from .tensors import has_infinity, has_nan, is_crowded, same_bytes
from .variation import Domain, Variation

PLAIN_CASES = 2
SLOW_DRAW_SECONDS = 0.1


def fixed_inputs(one: Inputs, other: Inputs) -> list[int]:
    pairs = enumerate(zip(one.tensors, other.tensors, strict=True))
    return [i for i, (x, y) in pairs if x is y or same_bytes(x, y)]


class Checks:
    """Plain draws first, then the variations. Cases are kept between candidates if they fit."""

    def __init__(
        self,
        problem: Problem,
        memory_bytes: int,
        takes_logits: bool,
        shapes: int = 1,
        timed: bool = True,
        roots: list[Node] | None = None,
    ) -> None:
        self.problem = problem
        self.takes_logits = takes_logits
        self._memory_bytes = memory_bytes
        self._stepped = stepped_inputs(roots) if roots else {}
        self.domain = Domain(problem)
        self.dropped: set[int] = set()
        self.has_truth = False
        self._kept: dict[int, Case | None] = {}
        self._room = memory_bytes // (6 * shapes) if problem.bytes <= LARGEST_OP_BYTES else 0
        self.kept_bytes = 0
        self._plain_tolerances: dict[int, Errors] = {}
        self._plain_non_finite = 0.0
        self._plain_zeros: set[int] = set()

        sample = problem.draw()
        # The inputs that are the same in every draw, and those of them that no case has changed.
        self.fixed = fixed_inputs(sample, problem.draw())
        self.unvaried = {i: sample.tensors[i] for i in self.fixed if sample.tensors[i].numel()}
        self._draws_repeat = set(self.fixed) >= set(range(problem.argument_count))
        self._plain = PLAIN_CASES if timed else 1
        self._variations = (
            self.domain.variations(sample, takes_logits) if timed else self.domain.redraws()
        )

    def __len__(self) -> int:
        return self._plain + len(self._variations)

    def draw(self) -> Inputs:
        inputs = self.problem.draw()
        return self.domain.rotated(inputs) if self._draws_repeat else inputs

    def _new_case(self, label: str, inputs: Inputs, pattern: Variation | None = None) -> Case:
        where = f" at {self.problem.label}" if self.problem.label else ""
        return Case(label + where, self.problem, inputs, self._memory_bytes, self._stepped, pattern)

    def _note_changes(self, case: Case) -> Case:
        now = case.inputs.tensors
        self.unvaried = {
            i: first
            for i, first in self.unvaried.items()
            if first is now[i] or same_bytes(first, now[i])
        }
        return case

    def _plain_case(self) -> Case:
        case = self._new_case("fresh inputs", self.draw())
        self._plain_tolerances = {i: each.tolerance for i, each in case.expectations.items()}
        self._plain_non_finite = self._non_finite(case)
        self._plain_zeros = self._zeros(case)
        self.has_truth = case.truth is not None
        return self._note_changes(case)

    @staticmethod
    def _non_finite(case: Case) -> float:
        return sum(each.yardstick.non_finite for each in case.expectations.values())

    @staticmethod
    def _zeros(case: Case) -> set[int]:
        return {i for i, each in case.expectations.items() if each.yardstick.norm == 0}

    def _varied_case(self, variation: Variation) -> Case | None:
        for label, change in variation.forms:
            case = self._new_case(label, change(self.draw()))
            try:
                # Without float64, nothing would show that PyTorch itself has gone wrong here.
                is_known = case.truth is not None or not self.has_truth
                is_finite = self._non_finite(case) <= 2 * self._plain_non_finite
                if is_known and is_finite and case.is_telling():
                    return self._note_changes(case)
            except OracleError:
                pass  # The op itself refuses such inputs.
            del case
        return None

    def _is_meaningful(self, case: Case, drawn: Inputs) -> bool:
        pairs = list(zip(case.inputs.tensors, drawn.tensors, strict=True))
        if any((x.shape, x.dtype) != (y.shape, y.dtype) for x, y in pairs):
            return False
        new_integers = any(x is not y and not x.is_floating_point() for x, y in pairs)
        with Screening(new_integers):
            own = case.own
        # This much is known without the float64 run, which costs far more.
        if any(has_nan(x) or (self._plain_non_finite == 0 and has_infinity(x)) for x in own):
            return False
        if self.has_truth and case.truth is None:
            return False
        # Where plain draws give infinities, as a mask does, so may these. NaN is never an answer.
        if any(map(has_nan, case.truth or [])):
            return False
        is_finite = self._plain_non_finite > 0 or self._non_finite(case) == 0
        # Only zeros match zeros, which a right kernel may miss by a rounding.
        return is_finite and self._zeros(case) <= self._plain_zeros and case.is_telling()

    def pattern_case(self, variation: Variation) -> Case | None:
        """The first form on which the op's own result is finite and well conditioned."""
        drawn = self.draw()
        for label, change in variation.forms:
            # RuntimeError: a value that the type cannot hold, or a lack of memory.
            with suppress(OracleError, Unacceptable, RuntimeError):
                case = self._new_case(label, change(drawn), variation)
                if self._is_meaningful(case, drawn):
                    return self._note_changes(case)
                del case
        return None

    def case_at(self, problem: Problem, variation: Variation) -> Case | None:
        """One case of the same op at another size."""
        drawn = problem.draw()
        for label, change in variation.forms:
            label = f"{label} at {problem.label}"
            with suppress(OracleError, Unacceptable, RuntimeError):
                case = Case(label, problem, change(drawn), self._memory_bytes, pattern=variation)
                if self._is_meaningful(case, drawn):
                    return case
        return None

    def keeps(self, case: Case | None) -> bool:
        """Whether there is room to keep it between candidates. If so, it takes that room."""
        size = case.bytes if case else 0
        fits = self.kept_bytes + size <= self._room and not is_crowded(self.problem.device)
        self.kept_bytes += size * fits
        return fits

    def forget(self) -> None:
        """Gives up the kept cases, which are made again when they are needed."""
        self._kept, self.kept_bytes = dict.fromkeys(self.dropped), 0

    def case(self, number: int) -> Case | None:
        """None where the op overflows, or is ill conditioned, on every form of the variation."""
        if number in self._kept:
            return self._kept[number]
        case = (
            self._plain_case()
            if number < self._plain
            else self._varied_case(self._variations[number - self._plain])
        )
        if case is None:
            self.dropped.add(number)
        if self.keeps(case):
            self._kept[number] = case
        return case

    def is_plain(self, number: int) -> bool:
        return number < self._plain

    @property
    def draws_slowly(self) -> bool:
        return self.problem.draw_seconds > SLOW_DRAW_SECONDS and bool(self.domain.arguments)

    def unseen(self, previous: Inputs | None) -> Case:
        """Contents that no kernel has met, for one timed call; made from `previous` if given."""
        return self._new_case(
            "fresh inputs", self.domain.rotated(previous) if previous else self.draw()
        )

    def agreement(self, case: Case, position: int, got: torch.Tensor) -> Finding | None:
        """Agreement with the op's own output settles a timed call without a float64 run."""
        slot = self.problem.results[position]
        if not is_exact(slot.dtype) and math.prod(slot.shape) > FEW_ELEMENTS:
            errors = Yardstick(case.own[position]).measure(got)
            if errors.within(self._plain_tolerances[position]):
                return Finding(slot, True, errors, self._plain_tolerances[position])
        return None
