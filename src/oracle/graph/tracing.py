"""Traces an op to one graph for all of its shapes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..errors import OracleError, is_out_of_memory, summarize
from ..op_file import constants_of
from ..problem import Problem
from ..request import Overrides, parse_set
from .encoding import Graph, decode, sizes_of
from .generalize import Symbol, choose_symbols, generalize, size_node, structure_of
from .logits import takes_logits
from .node import Node, Untraceable
from .probes import probe_shapes, spans_of
from .sizes import parse_size, value_at
from .snapshot import Snapshot, difference, take_snapshot

# Beyond one for each constant that varies.
SPARE_PROBES = 3

ProblemAt = Callable[[Overrides], Problem]


@dataclass(frozen=True)
class Trace:
    graph: Graph | None
    untraced: str
    # For each timed shape, the `output` and `update` nodes at its sizes, if it can be traced.
    roots: list[list[Node] | None]
    with_scan: Graph | None = None

    def takes_logits(self, problem: Problem) -> bool:
        return takes_logits(self.roots[0]) if self.roots[0] else problem.trace.takes_logits


def _size_node(symbol: Symbol, served: list[Snapshot], probes: list[Snapshot]) -> dict[str, Any]:
    sizes = [snapshot.shapes[symbol.input][symbol.axis] for snapshot in served + probes]
    return size_node(symbol, sizes[: len(served)], math.gcd(*sizes))


def _commonest_structure(snapshots: list[Snapshot], spans: dict[str, range]) -> list[Snapshot]:
    """Those inside the spans count first, since an op may be anything outside them."""

    def is_inside(snapshot: Snapshot) -> bool:
        return all(vars(snapshot.problem.module)[name] in span for name, span in spans.items())

    groups: dict[Any, list[Snapshot]] = {}
    for snapshot in snapshots:
        groups.setdefault(structure_of(snapshot.graph), []).append(snapshot)
    return max(groups.values(), key=lambda g: (sum(map(is_inside, g)), len(g)), default=[])


def _probes(timed: list[Snapshot], problem_at: ProblemAt) -> list[Snapshot]:
    """Snapshots of one structure at generic sizes, or none."""
    shapes = timed[0].problem.request.timed_shapes()
    spans = spans_of([snapshot.problem for snapshot in timed])
    needed, probes, alike = len(spans) + SPARE_PROBES, [], []
    for shape in probe_shapes(shapes[0], spans, 2 * needed if spans else 0):
        with suppress(OracleError):
            probes.append(take_snapshot(problem_at(shape), timed[0].free_scalars))
        if len(alike := _commonest_structure(probes, spans)) == needed:
            break
    return alike if len(alike) > len(spans) else []


def _collapses(graph: Graph, snapshot: Snapshot) -> bool:
    """Whether a size that varies is 1 or less here, where ops and PyTorch take shortcuts."""
    point = sizes_of(graph, snapshot.shapes)
    texts = {size for entry in graph for size in entry["shape"] if isinstance(size, str)}
    return any(value_at(parse_size(text, list(point)) or {}, point) <= 1 for text in texts)


def _types(roots: list[Node]) -> list[Any]:
    return [(root.op, root.dtype, root.shape) for root in roots]


def require_same(graph: Graph, snapshot: Snapshot) -> None:
    """Raises Untraceable if the op, at the snapshot's sizes, is not the graph."""
    point = sizes_of(graph, snapshot.shapes)
    if _collapses(graph, snapshot):
        place = (
            ""
            if _types(decode(graph, point, snapshot.scalars)) == _types(snapshot.roots)
            else "its results"
        )
    else:
        place = difference(graph, point, snapshot.problem, snapshot.roots)
    if place:
        label = snapshot.problem.label or "its own sizes"
        raise Untraceable(f"it computes something else with {label} than at other shapes ({place})")


def _constants(problem: Problem) -> dict[str, Any]:
    """Those that the user named come first, as the best names for symbols."""
    named = parse_set(problem.label) if problem.label else {}
    return dict.fromkeys(named) | constants_of(problem.module)


def _for_all_shapes(timed: list[Snapshot], problem_at: ProblemAt) -> Graph:
    first = timed[0]
    ends = first.problem.request.range_shapes()[:2]
    served = timed + [take_snapshot(problem_at(shape), first.free_scalars) for shape in ends]
    if len(served) == 1:
        return first.graph
    probes = _probes(timed, problem_at)
    basis = probes or _commonest_structure(served, {})
    graphs = [snapshot.graph for snapshot in basis]
    symbols = choose_symbols(graphs, [_constants(snapshot.problem) for snapshot in basis])
    ranks = {tuple(map(len, snapshot.shapes)) for snapshot in served + basis}
    if len(ranks) > 1:
        raise Untraceable("its inputs have other numbers of axes at other shapes")
    size_nodes = [_size_node(symbol, served, probes) for symbol in symbols]
    graph = generalize(graphs, [sizes_of(size_nodes, s.shapes) for s in basis], size_nodes)
    for snapshot in served:
        require_same(graph, snapshot)
    return graph


def trace_op(problems: Sequence[Problem], problem_at: ProblemAt) -> Trace:
    """`problems` has the timed shapes, and `problem_at` makes others, at any sizes."""
    timed: list[Snapshot] = []
    try:
        for problem in problems:
            timed.append(take_snapshot(problem, timed[0].free_scalars if timed else None))
        graph, reason = _for_all_shapes(timed, problem_at), ""
    except Untraceable as refusal:
        graph, reason = None, str(refusal)
    except Exception as error:
        if isinstance(error, OracleError) or is_out_of_memory(error):
            raise
        # An op is of use without its graph, so not even a fault of ours may stop it.
        graph, reason = None, f"tracing it failed with {summarize(error)}"
    roots: list[list[Node] | None] = [snapshot.roots for snapshot in timed]
    return Trace(graph, reason, roots + [None] * (len(problems) - len(roots)))
