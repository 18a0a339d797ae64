"""Writes complex arithmetic, as in Llama's own rotary embedding, on pairs of reals."""

from .. import build
from ..node import VIEWS, Node, apply, constant


def _parts(z: Node) -> tuple[Node, Node] | None:
    if not z.dtype.is_complex:
        return z, constant(0, z.dtype)
    if z.op == "aten.view_as_complex":
        real, imaginary = (build.narrow(z.inputs[0], -1, i, 1) for i in (0, 1))
        return build.reshape(real, z.shape), build.reshape(imaginary, z.shape)
    if z.op == "aten.complex":
        return z.inputs[0], z.inputs[1]
    if z.op == "aten.polar":
        length, angle = z.inputs
        return length * apply("cos", angle), length * apply("sin", angle)
    if z.op not in VIEWS | {"add", "sub", "mul", "aten._conj"}:
        return None
    operands = [parts for x in z.inputs if (parts := _parts(x))]
    if len(operands) != len(z.inputs):
        return None
    (a, b), (c, d) = operands[0], operands[-1]
    if z.op in VIEWS:
        a, b = (build.expand(part, z.inputs[0].shape) for part in (a, b))
        real, imaginary = (Node(z.op, x.dtype, z.shape, [x], z.attributes) for x in (a, b))
        return real, imaginary
    if z.op == "mul":
        return a * c - b * d, a * d + b * c
    return (a, -b) if z.op == "aten._conj" else (apply(z.op, a, c), apply(z.op, b, d))


def split_complex(node: Node) -> Node | None:
    if node.op != "aten.view_as_real" or not (parts := _parts(node.inputs[0])):
        return None
    shape = node.inputs[0].shape
    return build.stack([build.expand(build.cast(x, node.dtype), shape) for x in parts], -1)
