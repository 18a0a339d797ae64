"""Finds the settings of a model that its kernel has built in: those that change its graph."""

import dataclasses
import math
import re
from typing import Any

import torch

from oracle.graph.encoding import Graph, encode, first_difference
from oracle.graph.node import Untraceable
from oracle.graph.normalize import normalize
from oracle.graph.recorder import record
from oracle.inspection import dry_run
from oracle.problem import Problem

Settings = dict[str, Any]

_DEVICE = re.compile(r"(cpu|cuda|meta)(:\d+)?")


def _owners(problem: Problem) -> dict[str, tuple[torch.nn.Module, str]]:
    return {
        ".".join(filter(None, ["self", prefix, name])): (module, name)
        for prefix, module in problem.model.named_modules()
        for name, value in vars(module).items()
        if type(value) in (bool, int, float, str)
        and name != "training"
        and not _DEVICE.fullmatch(str(value))
    }


def _values(problem: Problem) -> Settings:
    problem.bind(problem.draw())  # Puts back what forward has changed.
    return {path: vars(module)[name] for path, (module, name) in _owners(problem).items()}


def _other(value: Any) -> Any:
    if isinstance(value, bool | str):
        return not value if isinstance(value, bool) else value + "?"
    if isinstance(value, int):
        return value + 1
    return value / 2 if value and math.isfinite(value) else 0.25


def _graph_with(problem: Problem, changed: Settings) -> Graph | None:
    owners, before = _owners(problem), _values(problem)

    def assign(values: Settings) -> None:
        for path in changed:
            vars(owners[path][0])[owners[path][1]] = values[path]

    try:
        return encode([], normalize(record(problem, problem.draw(), lambda: assign(changed))))
    except Untraceable:
        return None
    finally:
        assign(before)


def _differ(graph: Graph, other: Graph | None) -> bool:
    return other is None or first_difference(graph, other) is not None


def built_in_settings(problems: list[Problem]) -> Settings:
    """The attributes that forward depends on, of those that are the same at all these shapes."""
    first, everywhere = problems[0], [_values(problem) for problem in problems]
    fixed = {k: v for k, v in everywhere[0].items() if all(e.get(k) == v for e in everywhere)}
    graph = _graph_with(first, {})

    def among(paths: list[str]) -> list[str]:
        changed = {path: _other(fixed[path]) for path in paths}
        if not paths or graph is None or not _differ(graph, _graph_with(first, changed)):
            return []
        half = len(paths) // 2
        return among(paths[:half]) + among(paths[half:]) if half else paths

    return {path: fixed[path] for path in among(list(fixed))}


def mode_changes_graph(problem: Problem) -> bool | None:
    """Whether `train()` and `eval()` differ. None if the op has no graph to tell by."""
    request = problem.request
    flipped = dataclasses.replace(request, train=not request.train)
    graph, other = _graph_with(problem, {}), dry_run(flipped, request.timed_shapes()[0])
    return None if graph is None or other is None else _differ(graph, _graph_with(other, {}))
