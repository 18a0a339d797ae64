"""Whether an op's inputs are logits, which may lie anywhere on the real line."""

from .node import VIEWS, Node, cone, ordered

_SOFTMAX_OPENINGS = {"softmax", "log_softmax", "logsumexp", "amax"}
_SCALING = VIEWS | {"add", "sub", "mul", "div", "neg", "cast", "concat", "where"}


def _is_scaled_input(x: Node) -> bool:
    # What masks it is not a float, and may come from anywhere.
    origins = {y.op for y in cone(x, _SCALING)[1] if y.dtype.is_floating_point}
    return "input" in origins and origins <= {"input", "constant"}


def takes_logits(roots: list[Node]) -> bool:
    """Whether it takes a softmax of its inputs, scaled or masked at most."""
    return any(x.op in _SOFTMAX_OPENINGS and _is_scaled_input(x.inputs[0]) for x in ordered(roots))
