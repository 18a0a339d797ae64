"""The graph of an op with its scan as one node, from traces over a few steps.

A loop over the time gives each length a graph of its own, and a long one none. But what comes
before and after the scan is the same at every length.
"""

import math
from contextlib import suppress

import torch

from ...op_file import constants_of
from ...problem import CPU, Problem
from ...request import OpRequest
from ..encoding import Graph, encode
from ..generalize import Symbol, choose_symbols, generalize, size_node, structure_of
from ..joint import roots_of
from ..node import Node, ordered
from ..probes import spans_of
from ..recorder import input_nodes
from ..sizes import Point
from ..tracing import Trace
from .candidates import ends_a_loop
from .rewriting import with_scan
from .search import find_scan

# Several chunks of up to 64 steps; of 128; and few enough steps to trace them one by one.
LENGTHS = ((192, 320), (384, 640), (19, 23))
COUNTS = (2, 3, 5, 4, 7)  # For the other constants that vary, such as the batch.
MOST_ELEMENTS = 1 << 32  # Over all the nodes of one trace.


def admits_a_rounded_state(request: OpRequest) -> bool:
    """Whether both limits are wide enough for a state whose operands were rounded to BF16."""
    return (request.norm_tolerance or 0) >= 0.0078 and (request.element_tolerance or 0) >= 0.0625


def _may_have_a_scan(problem: Problem, roots: list[Node] | None) -> bool:
    if (
        problem.request.arch != "sm_90"
        or problem.gradients
        or problem.scalars
        or not problem.inputs
    ):
        return False
    if not any(slot.dtype == torch.bfloat16 for slot in problem.outputs):
        return False
    nodes = ordered(roots or [])
    is_looped = any(map(ends_a_loop, nodes))
    return roots is None or is_looped or sum(x.op == "matmul" for x in nodes) >= 2


def _times_of(problem: Problem) -> list[Symbol]:
    """The constants that could set the longer of the first input's second and third axes."""
    shape = problem.inputs[0].shape
    axis = max(range(1, min(len(shape) - 1, 3)), key=shape.__getitem__, default=0)
    sizes = [
        (name, size) for name, size in constants_of(problem.module).items() if type(size) is int
    ]
    return [Symbol(name, 0, axis) for name, size in sizes if axis and size == shape[axis]]


def _short_graph(problem: Problem, time: Symbol, point: Point) -> Graph | None:
    shape = problem.request.timed_shapes()[0] | {name: str(size) for name, size in point.items()}
    short, steps = Problem(problem.request, shape, CPU), point[time.name]
    inputs, leaves = short.draw(), input_nodes(short)
    roots = roots_of(short, inputs)
    if leaves[0].shape[time.axis] != steps or sum(x.numel for x in ordered(roots)) > MOST_ELEMENTS:
        return None
    values = dict(zip(leaves, inputs.tensors, strict=True))
    match = find_scan(roots, values, leaves[0].shape[0], steps)
    has_wide_limits = admits_a_rounded_state(problem.request)
    return encode(leaves, with_scan(roots, match, has_wide_limits)) if match else None


def _points(time: str, lengths: tuple[int, int], others: list[str]) -> list[Point]:
    return [
        {time: lengths[turn % 2]}
        | {name: COUNTS[(turn * (i + 1) + i) % len(COUNTS)] for i, name in enumerate(others)}
        for turn in range(2 + len(others))
    ]


def _served(problems: list[Problem], name: str, span: range | None) -> tuple[list[int], int]:
    """A constant's first value and its extremes, and what divides all its values."""
    values = [vars(problem.module)[name] for problem in problems]
    values += [span[0], span[-1]] if span else []
    return values, math.gcd(*values, span.step if span else 0)


def _for_all_shapes(
    problems: list[Problem], time: Symbol, lengths: tuple[int, int]
) -> Graph | None:
    spans, graphs = spans_of(problems), []
    points = _points(time.name, lengths, sorted(spans.keys() - {time.name}))
    for point in points:
        graphs.append(graph := _short_graph(problems[0], time, point) or [])
        if not graph or structure_of(graph) != structure_of(graphs[0]):
            return None
    symbols = choose_symbols(graphs, points)
    if {symbol.name for symbol in symbols} != points[0].keys():
        return None
    sizes = [
        size_node(each, *_served(problems, each.name, spans.get(each.name))) for each in symbols
    ]
    return generalize(graphs, points, sizes)


def rounds_a_wide_state(graph: Graph) -> bool:
    """Whether a float32 result gets a state that is only as exact as BF16."""
    wide = any(entry["op"] == "output" and entry["dtype"] == "float32" for entry in graph)
    is_exact = any(entry["attributes"].get("exact_state") for entry in graph)
    return wide and not is_exact and any(entry["op"] == "scan_state" for entry in graph)


def _along(problems: list[Problem], time: Symbol) -> Graph | None:
    for lengths in LENGTHS:
        # An op may refuse a length, or have no graph at it. And since it is of use without this
        # graph, not even a fault of ours may stop it.
        with suppress(Exception):
            return _for_all_shapes(problems, time, lengths)
    return None


def scan_graph(problems: list[Problem], trace: Trace) -> Graph | None:
    """None unless the op has one scan, for heads of a fixed size."""
    times = _times_of(problems[0]) if _may_have_a_scan(problems[0], trace.roots[0]) else []
    return next(filter(None, (_along(problems, time) for time in times)), None)
