"""The long tail of cases, which only a kernel that may become the best has to meet."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .arena import Layout
from .blind_spots import BlindSpots
from .case import Case
from .checks import Checks
from .errors import OracleError
from .graph.node import Node
from .graph.purposes import Purposes, purposes_of
from .patterns import Patterns
from .precise import set_precision_policy
from .problem import Problem
from .request import Overrides
from .structures import Structures
from .variation import Variation

# For making the patterns, and again for the sizes. The first few are made whatever they cost.
BUDGET_SECONDS = 6.0
LEAST_CASES = 4
HOST_THREADS = (3, 7)
LARGEST_TWIN_BYTES = 256 << 20
TWO_THREADS = "while a second thread calls the kernel with its own tensors and workspace"


@dataclass
class Further:
    """One call: a case, where its tensors lie, and the words for it."""

    case: Case
    layout: Layout
    label: str
    listed_as: str = ""


Maker = Callable[[], Further | None]


def _within_budget(makers: Iterator[Maker], seconds: Callable[[], float]) -> Iterator[Maker]:
    began = seconds()
    for number, maker in enumerate(makers):
        if number >= LEAST_CASES and seconds() - began > BUDGET_SECONDS:
            return
        yield maker


class FurtherCases:
    """Made when first asked for, and kept between candidates if they fit."""

    def __init__(
        self, checks: Checks, roots: list[Node] | None, arena_bytes: int, source: str
    ) -> None:
        self._checks, self._roots, self._arena_bytes = checks, roots, arena_bytes
        self._problem = checks.problem
        self._layout = Layout(self._problem)
        self._names_ignored_label = "ignore_index" in source or "-100" in source
        self._made: list[Further | Maker] = []
        self._makers = self._all_makers()
        self._blind_spots = BlindSpots(None, self._problem.device)
        self._dropped = 0
        self._seconds = 0.0

    def get(self, number: int) -> Further | None:
        """None past the last. They are asked for in order."""
        while number >= len(self._made):
            began = time.perf_counter()
            if (maker := next(self._makers, None)) is None:
                return None
            further = maker()
            self._seconds += time.perf_counter() - began
            if further:
                self._made.append(further if self._checks.keeps(further.case) else maker)
                return further
        made = self._made[number]
        return made if isinstance(made, Further) else made() or self._moved()

    def coverage(self) -> dict[str, Any]:
        return {
            "dropped_cases": self._dropped + len(self._checks.dropped),
            "unvaried": [self._problem.inputs[i].name for i in self._checks.unvaried],
            "mutants": self._blind_spots.tried,
            "blind_spots": self._blind_spots.survivors,
        }

    def _all_makers(self) -> Iterator[Maker]:
        yield self._moved
        if self._problem.device.type == "cpu":
            yield from map(self._on_threads, HOST_THREADS)
            if self._problem.bytes <= LARGEST_TWIN_BYTES:
                yield lambda: self._plain(Layout(self._problem, twin="keep"), number=1)
                yield lambda: self._plain(Layout(self._problem, twin="run"), TWO_THREADS)
        self._blind_spots = BlindSpots(self._roots, self._problem.device)
        for number in range(len(self._checks)):
            if self._blind_spots.survivors and (case := self._checks.case(number)):
                self._blind_spots.try_on(case)
                del case
        yield from _within_budget(self._patterns(), lambda: self._seconds)
        sizes = map(self._at_size, self._problem.request.dense_shapes())
        yield from _within_budget(sizes, lambda: self._seconds)

    def _plain(self, layout: Layout, words: str = "", number: int = 0) -> Further:
        case = self._checks.case(number)
        assert case is not None
        return Further(case, layout, f"{case.label} {words}".strip())

    def _moved(self) -> Further:
        return self._plain(Layout(self._problem, moved=True), "at other addresses")

    def _on_threads(self, count: int) -> Maker:
        layout = Layout(self._problem, threads=count)
        return lambda: self._plain(layout, f"with {count} OpenMP threads")

    def _patterns(self) -> Iterator[Maker]:
        checks, problem = self._checks, self._problem
        has_products = bool(problem.trace.needed_flops())
        purposes = purposes_of(self._roots) if self._roots else Purposes(has_products=has_products)
        sample = checks.draw()
        patterns = Patterns(problem, checks.domain, purposes, sample)
        structures = Structures(problem, checks.domain, purposes, sample, checks.fixed)
        variations = [*structures.constants(), *patterns.constants(checks.fixed)]
        probes: list[Variation] = []
        # Only a float64 run can tell whether the op is well conditioned on the others.
        if checks.has_truth:
            variations += [*structures.edges(self._names_ignored_label), *patterns.gates()]
            variations += [*patterns.small_weights(checks.fixed), *patterns.values()]
            probes += patterns.probes()
        del sample, patterns, structures
        yield from map(self._varied, variations)
        for probe in probes:
            if self._blind_spots.survivors:
                yield self._probing(probe)

    def _varied(self, variation: Variation) -> Maker:
        def make() -> Further | None:
            if (case := self._checks.pattern_case(variation)) is None:
                self._dropped += 1
                return None
            self._blind_spots.try_on(case)
            return Further(case, self._layout, case.label)

        return make

    def _probing(self, variation: Variation) -> Maker:
        has_caught = False

        def make() -> Further | None:
            nonlocal has_caught
            case = self._checks.pattern_case(variation)
            has_caught = has_caught or (case is not None and self._blind_spots.try_on(case))
            return Further(case, self._layout, case.label) if case and has_caught else None

        return make

    def _at_size(self, shape: Overrides) -> Maker:
        request = self._problem.request

        def make() -> Further | None:
            try:
                problem = Problem(request, shape, self._problem.device)
                set_precision_policy(request)  # The op file has just run again.
                layout = Layout(problem)
                case = self._checks.case_at(problem) if layout.bytes <= self._arena_bytes else None
            except OracleError:
                case = None
            finally:
                set_precision_policy(request)
            if case is None:
                self._dropped += 1
                return None
            return Further(case, layout, case.label, "small and ragged sizes of the range")

        return make
