"""One open op: stages cases in the arena for a runner, and verifies what comes back."""

import math
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch

from .arena import Arena, Layout
from .baselines import EAGER, Baselines
from .case import Case, Finding
from .checks import Checks
from .device import Device
from .diagnosis import diagnose
from .equal_gradients import EqualGradients
from .errors import users_code
from .further import FurtherCases
from .gradients import Repeats
from .inspection import describe, dry_run, require_memory, trace_of
from .op_file import load_module
from .own_check import has_own_check
from .precise import set_precision_policy
from .precompile import precompile
from .problem import Problem
from .range_plan import RangePlan
from .request import OpRequest, parse_set
from .self_test import self_test
from .shape_cases import ShapeCases
from .sources import describe_sources
from .tensors import as_bytes, release_cached_memory


def _accuracy(case: Case, position: int, finding: Finding) -> dict[str, Any]:
    expectation = case.expectations.get(position)
    figures = {
        "norm_error": finding.errors.norm,
        "norm_tolerance": finding.tolerance.norm,
        "element_error": finding.errors.element,
        "element_tolerance": finding.tolerance.element,
        "own_norm_error": expectation.own_error.norm if expectation else 0.0,
    }
    # JSON has no infinity.
    return {name: value if math.isfinite(value) else 1e300 for name, value in figures.items()} | {
        "output": finding.slot.name,
        "reference": "float64" if expectation and case.truth else "own",
    }


def _digest(results: list[torch.Tensor]) -> int:
    """Only to tell whether two wrong answers are the same one."""
    chunks = (chunk for result in results for chunk in as_bytes(result).split(1 << 24))
    return hash(tuple(int(chunk.sum()) for chunk in chunks))


class Plan:
    """The part of opening an op that leaves the device alone: imports, and a dry run."""

    def __init__(self, request: OpRequest, against: dict[str, str], memory_bytes: int) -> None:
        self.request = request
        self.timed = request.timed_shapes()
        self.dry = [dry_run(request, shape) for shape in self.timed]
        for problem, shape in zip(self.dry, self.timed, strict=True):
            if problem:
                require_memory(problem, shape, memory_bytes)
        timed = [problem for problem in self.dry if problem]
        self.range = RangePlan(request, memory_bytes, max((p.bytes for p in timed), default=0))
        self.trace = trace_of(timed) if len(timed) == len(self.timed) else None
        self.against = {name: load_module(Path(f).absolute(), {}) for name, f in against.items()}


class Session:
    def __init__(self, plan: Plan, device: Device, arena: Arena) -> None:
        self._request, self._device, self._arena = plan.request, device, arena
        request, timed, dry = plan.request, plan.timed, plan.dry
        shapes = [*timed, *plan.range.light, *map(parse_set, request.ragged)]
        problems = [Problem(request, shape, device.torch) for shape in shapes]
        self._baselines = [Baselines(problem, plan.against) for problem in problems[: len(timed)]]
        # A dry run is the same on every device, where fused operators differ.
        described = [d or p for d, p in zip(dry, problems, strict=False)]
        trace = plan.trace or trace_of(described)
        logits = trace.takes_logits(described[0])
        set_precision_policy(request)
        self._checks = [
            Checks(p, device.memory_bytes, logits, len(problems), i < len(timed), roots)
            for i, (p, roots) in enumerate(zip_longest(problems, trace.roots))
        ]
        self._layouts = [Layout(problem) for problem in problems]
        self._equal = EqualGradients(problems[0], trace.graph)
        self.info = describe(described, trace)
        self.info["sources"] = describe_sources([p.scope for p in problems], problems[0].calls)
        for checks in self._checks[: len(timed)]:
            self.info["warnings"] += [
                w for w in self_test(checks) if w not in self.info["warnings"]
            ]

        self.info["warnings"] += plan.range.warnings
        heavy = [dry for _, dry in plan.range.heavy]
        self._arena_bytes = max(Layout(problem, moved=True).bytes for problem in problems + heavy)
        source = request.file.read_text(errors="replace")
        source += "".join(file["excerpt"] for file in self.info["sources"])
        self._further = FurtherCases(
            [ShapeCases(*pair, source) for pair in zip(self._checks, trace.roots, strict=False)],
            self._arena_bytes,
            [shape for shape, _ in plan.range.heavy],
        )

        self._shape = 0
        self._layout = self._layouts[0]
        self._case: Case | None = None
        self._kind = "plain"
        self._is_repeat = False
        self.end()

    def begin(self, ipc_refused: bool = False) -> dict[str, Any]:
        set_precision_policy(self._request)
        return {
            "arena": self._arena.reserve(self._arena_bytes, ipc_refused),
            "output_bytes": [sum(s.bytes for s in c.problem.outputs) for c in self._checks],
            "checks": [len(checks) for checks in self._checks],
            "saved_bytes": (gradients := self._checks[0].problem.gradients)
            and gradients.saved_bytes,
        }

    def end(self) -> dict[str, Any]:
        self._case = None
        self._repeats = Repeats()
        self._further.end_turn()
        release_cached_memory(self._device.torch, above=1 << 30)
        return {}

    @property
    def kept_bytes(self) -> int:
        return sum(checks.kept_bytes for checks in self._checks)

    def forget(self) -> None:
        self._further.forget()
        for checks in self._checks:
            checks.forget()

    def choose(self, shape: int, check: int | None = None, timed: bool = False) -> dict[str, Any]:
        """Makes one check the current case or, without one, contents never seen before.

        Those, and a `timed` check, leave out the gradients that the runtime does.
        """
        checks = self._checks[shape]
        if check is None:
            reusable = (
                self._case
                and self._kind == "unseen"
                and self._shape == shape
                and checks.draws_slowly
            )
            previous, self._case = self._case.inputs if self._case and reusable else None, None
            self._case, self._kind = checks.unseen(previous), "unseen"
        else:
            self._case = None
            self._case, self._kind = (
                checks.case(check),
                "plain" if checks.is_plain(check) else "varied",
            )
        self._shape, self._layout, self._is_repeat = shape, self._layouts[shape], False
        if (timed or check is None) and self._equal.sources:
            self._layout = Layout(checks.problem, unwanted=tuple(self._equal.sources))
        self._arena.next_poison()
        return {"label": self._case.label} if self._case else {}

    def choose_further(self, number: int) -> dict[str, Any]:
        """Makes a case of the long tail the current one."""
        self._case = None
        if (further := self._further.get(number)) is None:
            return {"done": True}
        self._shape, self._case, self._layout = 0, further.case, further.layout
        self._is_repeat = further.is_repeat
        self._kind = "varied" if further.case.is_pattern else "again"
        self._arena.next_poison()
        return {
            "label": further.label,
            "listed_as": further.listed_as or further.label,
            "renews_time": further.renews_time,
        }

    def coverage(self) -> dict[str, Any]:
        return self._further.coverage() | {
            "deterministic": self._repeats.agree,
            "equal_gradients": list(self._equal.sources.items()),
        }

    @property
    def _current(self) -> Case:
        assert self._case is not None, "no case is chosen"
        return self._case

    def stage(self) -> dict[str, Any]:
        return self._arena.stage(self._layout, self._current.inputs)

    def _findings(self, case: Case, results: list[torch.Tensor]) -> list[Finding]:
        if self._kind != "unseen" or has_own_check(case.problem):
            return case.verify_all(results)
        checks = self._checks[self._shape]
        return [checks.agreement(case, i, x) or case.verify(i, x) for i, x in enumerate(results)]

    def _not_given(self, inference: bool) -> list[int]:
        """The positions of the gradients that the kernel did not have to give."""
        problem = self._layout.problem
        places = problem.gradients.of_inputs if problem.gradients else []
        numbered = enumerate(places, len(problem.outputs) - len(places))
        return [i for i, place in numbered if inference or place in self._layout.unwanted]

    def _results(self, inference: bool) -> list[torch.Tensor]:
        """PyTorch's own gradients stand in for those that were not given."""
        results, problem = self._arena.collect(self._layout), self._layout.problem
        if gradients := problem.gradients:
            self._equal.check(self._current)
            first = len(problem.outputs) - len(gradients.of_inputs)
            for position in self._not_given(inference):
                results[position] = self._current.own[position]
            if self._is_repeat and not inference:
                self._repeats.note(self._layout, results[first : len(problem.outputs)])
        return results

    def verify(self, seed: int, fingerprint: int, inference: bool = False) -> dict[str, Any]:
        case, layout, results = self._current, self._layout, self._results(inference)
        if damage := self._arena.damage(layout, case.inputs):
            return {"fault": f"the kernel {damage}."}
        case = case.following(results)
        findings = self._findings(case, results)
        if not has_own_check(case.problem):
            # Near a kink PyTorch's own can fail, which is no fault of the kernel's.
            for position in self._not_given(inference):
                findings[position] = replace(findings[position], passed=True)
        if self._arena.fingerprint(layout, seed) != fingerprint:
            return {
                "fault": "the outputs were still being written after the clock had stopped. "
                "All work must be on call->stream, or joined to it, "
                "and no thread may go on after hawkeye_run returns."
            }
        reply: dict[str, Any] = {}
        failed = [i for i, finding in enumerate(findings) if not finding.passed]
        if failed and (self._kind != "varied" or case.holds_against(findings)):
            reports = [
                diagnose(case, i, results[i], findings[i], self._arena.poison) for i in failed[:3]
            ]
            reply = {"fault": "\n".join(dict.fromkeys(reports)), "digest": str(_digest(results))}
        if self._kind == "plain" and not inference and not has_own_check(case.problem):
            reply["accuracy"] = [_accuracy(case, i, finding) for i, finding in enumerate(findings)]
        return reply

    def plan_precompile(self, shape: int) -> dict[str, Any]:
        """The part of `precompile` that needs the device: drawing inputs."""
        due = self._baselines[shape].awaits_compile
        return {"due": due} | (self.choose(shape) if due else {})

    def precompile(self) -> dict[str, Any]:
        precompile(self._current.problem, self._current.inputs)
        return {}

    def baselines(self, shape: int) -> dict[str, Any]:
        self._case = None
        baselines = self._baselines[shape]
        baselines.prepare(lambda: self._checks[shape].unseen(None))
        return {"names": list(baselines.functions), "warnings": baselines.warnings}

    def time(self, name: str, gate_us: float) -> dict[str, Any]:
        case = self._current
        if name == EAGER:
            vars(case).pop("own", None)  # About to be replaced, and as large as the outputs.
        call = self._baselines[self._shape].bind(name, case.inputs)
        self._device.evict(case.inputs.tensors)
        with users_code(case.problem.file, f"timing the baseline {name}"):
            results, reading = self._device.time(
                call, self._arena.input_region(self._layouts[self._shape]), gate_us
            )
        if name == EAGER:
            case.own = results
        return reading
