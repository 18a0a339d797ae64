"""What the graph says that each input is for."""

from dataclasses import dataclass, field

import torch

from .node import ELEMENTWISE, VIEWS, Node, cone, ordered

_COPIES = VIEWS | {"cast"}
_SOFTMAXES = {"softmax", "log_softmax", "logsumexp", "attention"}


@dataclass(frozen=True)
class Hidden:
    """An input whose elements the op discards wherever `condition` is `when`."""

    input: int
    condition: Node
    when: bool
    shape: tuple[int, ...]


@dataclass
class Purposes:
    """The keys are places in `call->in`."""

    indices: dict[int, int] = field(default_factory=dict)  # The size of the axis.
    lengths: dict[int, int] = field(default_factory=dict)  # The largest that makes sense.
    sentinels: dict[int, int] = field(default_factory=dict)  # The value that means "none".
    packed: set[int] = field(default_factory=set)
    shifted: set[int] = field(default_factory=set)  # Integers that something is added to.
    exponents: set[int] = field(default_factory=set)  # Terms and factors of an `exp`'s operand.
    hidden: list[Hidden] = field(default_factory=list)
    centers: bool = False  # It subtracts a mean.
    has_softmax: bool = False
    has_products: bool = False


def _is_integer(x: Node) -> bool:
    return not x.dtype.is_floating_point and x.dtype != torch.bool


def _origin(x: Node, through: set[str] = _COPIES) -> Node:
    while x.op in through:
        x = x.inputs[0]
    return x


def _integer_input(x: Node) -> int | None:
    x = _origin(x)
    return int(x["index"]) if x.op == "input" and _is_integer(x) else None


def _note_index(purposes: Purposes, index: Node, size: int) -> None:
    for x in cone(index, _COPIES | {"where"})[1]:
        if (place := _integer_input(x)) is not None:
            purposes.indices[place] = min(size, purposes.indices.get(place, size))


def _note_comparison(purposes: Purposes, node: Node) -> None:
    for side, (ours, other) in enumerate((node.inputs, node.inputs[::-1])):
        if (place := _integer_input(ours)) is None:
            continue
        other = _origin(other)
        if other.op == "iota" and node.op in ("eq", "ne"):
            _note_index(purposes, ours, other.numel)
        elif other.op == "iota":
            is_count = node.op in (("gt", "le"), ("lt", "ge"))[side]
            purposes.lengths[place] = other.numel - (not is_count)
        elif other.op == "constant" and node.op in ("eq", "ne"):
            purposes.sentinels[place] = int(other.value)
        elif (node.op, side, other.value) in (("ge", 0, 0), ("gt", 0, -1)):
            purposes.sentinels[place] = -1


def _note_hidden(purposes: Purposes, node: Node) -> None:
    condition, *branches = node.inputs
    sources = [x for x in ordered([condition]) if x.op == "input"]
    if not sources or any(x.dtype.is_floating_point for x in sources):
        return
    for when, branch in zip((False, True), branches, strict=True):
        x = _origin(branch, {"cast", "reshape"})
        if x.op == "input" and x.dtype.is_floating_point and x.numel == node.numel:
            purposes.hidden.append(Hidden(x["index"], condition, when, node.shape))


def purposes_of(roots: list[Node]) -> Purposes:
    purposes = Purposes()
    for node in ordered(roots):
        op = node.op
        if op == "gather":
            _note_index(purposes, node.inputs[1], node.inputs[0].shape[node["axis"]])
        elif node.is_opaque and "dim" in node.attributes and (index := node.role("index")):
            _note_index(purposes, index, node.inputs[0].shape[node["dim"]])
        elif op == "aten.index_put":
            for axis, size in enumerate(node.shape):
                if index := node.role(f"indices.{axis}"):
                    _note_index(purposes, index, size)
        elif op in ("eq", "ne", "lt", "le", "gt", "ge"):
            _note_comparison(purposes, node)
        elif op in ("and", "shift_right") and (place := _integer_input(node.inputs[0])) is not None:
            if node.dtype != torch.bool and _origin(node.inputs[1]).op != "input":
                purposes.packed.add(place)
        elif op in ("add", "sub") and (place := _integer_input(node.inputs[0])) is not None:
            purposes.shifted.add(place)
        elif op == "exp":
            terms = cone(node.inputs[0], _COPIES | {"add", "sub", "mul", "neg", "aten.cumsum"})[1]
            purposes.exponents |= {x["index"] for x in terms if x.op == "input"}
        elif op == "where":
            _note_hidden(purposes, node)
        subtracts_mean = op == "sub" and _origin(node.inputs[1]).op == "mean"
        purposes.centers |= subtracts_mean or op == "layer_norm"
        purposes.has_softmax |= op in _SOFTMAXES
        purposes.has_products |= op in ("linear", "matmul", "attention") or "conv" in op
    return purposes


def _carried(x: Node) -> set[int]:
    """The inputs that are terms of the sum `x`, times a constant at most."""
    found, stack, seen = set(), [x], set()
    while stack:
        if (node := stack.pop()) in seen or node.shape != x.shape:
            continue
        seen.add(node)
        if node.op == "input" and node.dtype == x.dtype:
            found.add(node["index"])
        elif node.op in ("add", "sub") or (node.op == "mul" and node.inputs[1].op == "constant"):
            stack += node.inputs
    return found


def stepped_inputs(roots: list[Node]) -> dict[int, set[int]]:
    """For each float32 result that is an input plus an elementwise step: such inputs."""
    stepped = {}
    for position, root in enumerate(roots):
        edge = cone(root.inputs[0], ELEMENTWISE | VIEWS)[1]
        if root.dtype == torch.float32 and all(x.op in ("input", "constant") for x in edge):
            types = {x.dtype for x in ordered([root]) if x.dtype.is_floating_point}
            if all(dtype.itemsize >= 4 for dtype in types):
                stepped[position] = _carried(root.inputs[0])
    return stepped
