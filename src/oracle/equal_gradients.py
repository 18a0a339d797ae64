"""Gradients that equal another tensor, as those of a sum's terms do, and so need no store."""

from .case import Case
from .graph.encoding import Graph
from .problem import Problem
from .tensors import same_bytes


class EqualGradients:
    """`sources` maps an input's place to that of an earlier input, or of an output after them all.

    The graph names them, and each case must bear them out.
    """

    def __init__(self, problem: Problem, graph: Graph | None) -> None:
        self.sources: dict[int, int] = {}
        if not (gradients := problem.gradients) or graph is None:
            return
        count = len(problem.inputs) - len(gradients.of_outputs)
        first = len(problem.outputs) - len(gradients.of_inputs)
        # Each gradient's position among a case's inputs, or among its results.
        self._upstream = {count + k: i for i, k in enumerate(gradients.of_outputs, count)}
        self._results = {place: i for i, place in enumerate(gradients.of_inputs, first)}
        ends = {
            (node["op"], node["attributes"]["index"]): number
            for number, node in enumerate(graph)
            if node["op"] in ("input", "output")
        }
        holders = {ends.get(("input", i)): place for place, i in self._upstream.items()}
        for place in gradients.optional:
            (value,) = graph[ends["output", self._results[place]]]["inputs"]
            if holders.setdefault(value, place) != place:
                self.sources[place] = holders[value]

    def check(self, case: Case) -> None:
        for place, source in list(self.sources.items()):
            if source in self._upstream:
                other = case.inputs.tensors[self._upstream[source]]
            else:
                other = case.own[self._results[source]]
            if not same_bytes(case.own[self._results[place]], other):
                del self.sources[place]
