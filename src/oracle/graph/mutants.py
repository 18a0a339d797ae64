"""Faulty versions of a graph, each with a slip that kernels often have."""

from collections.abc import Iterator
from dataclasses import dataclass

from . import build
from .node import VIEWS, Node, cone, constant, ordered, substitute

MOST_MUTANTS = 24
LARGEST_EPSILON = 1e-3
# The exponential of more than this overflows in float32.
LARGEST_EXPONENT = 88.0


@dataclass(frozen=True)
class Mutant:
    label: str
    roots: list[Node]


def _changed(node: Node, **attributes: object) -> Node:
    return Node(node.op, node.dtype, node.shape, node.inputs, node.attributes | attributes)


def _without(node: Node, role: str) -> Node:
    kept = {name: x for name, x in zip(node["roles"], node.inputs, strict=True) if name != role}
    return _changed(node, roles=list(kept)).with_inputs(list(kept.values()), node.shape)


def _is_epsilon(x: Node) -> bool:
    return x.op == "constant" and 0 < x.value <= LARGEST_EPSILON


def _name(x: Node) -> str:
    return x.name or (f"{x.value:g}" if x.op == "constant" else f"the {x.op}")


def _slips(node: Node) -> Iterator[tuple[str, Node]]:
    op, inputs = node.op, node.inputs
    if op in ("rms_norm", "layer_norm", "attention"):
        if node.attributes.get("eps"):
            yield f"{op} without its epsilon", _changed(node, eps=0.0)
        if node.attributes.get("causal"):
            yield "attention that is not causal", _changed(node, causal=False)
        for role in ("weight", "bias", "mask", "score", "sinks"):
            if role in node["roles"]:
                yield f"{op} without its {role}", _without(node, role)
    elif op == "linear" and len(inputs) == 3:
        yield "linear without its bias", node.with_inputs(inputs[:2], node.shape)
    elif op in ("add", "maximum") and _is_epsilon(inputs[1]):
        yield f"no epsilon of {inputs[1].value:g}", inputs[0]
    elif op in ("maximum", "minimum") and inputs[1].op == "constant":
        yield f"no clamp at {inputs[1].value:g}", inputs[0]
    elif op == "add":
        for kept, dropped in (inputs, inputs[::-1]):
            if kept.shape == node.shape and dropped.value != 0:
                yield f"a sum without {_name(dropped)}", kept
    elif op == "mul":
        for kept, dropped in (inputs, inputs[::-1]):
            factors = cone(dropped, VIEWS | {"cast"})[1]
            if kept.shape == node.shape and factors[0].op == "input":
                yield f"a product without {_name(factors[0])}", kept
    elif op == "where" and any(x.op == "constant" for x in inputs[1:]):
        yield "no mask", inputs[2] if inputs[1].op == "constant" else inputs[1]
    elif op in ("softmax", "log_softmax", "logsumexp"):
        x = inputs[0]
        overflowing = build.where(x > LARGEST_EXPONENT, constant(float("nan"), x.dtype), x)
        yield f"{op} that does not subtract the maximum", node.with_inputs([overflowing])


def mutants_of(roots: list[Node]) -> list[Mutant]:
    """One for each slip and source line: of a loop or a stack of layers, the last turn."""
    found: dict[str, Mutant] = {}
    for node in reversed(ordered(roots)):
        for slip, faulty in _slips(node) if node.dtype.is_floating_point else ():
            label = f"{slip} ({node.source})" if node.source else slip
            if label not in found and len(found) < MOST_MUTANTS:
                found[label] = Mutant(label, substitute(roots, {node: build.like(faulty, node)}))
    return list(found.values())
