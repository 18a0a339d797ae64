"""A region as an op file. Equal layers give the same text."""

import functools
import hashlib
import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from .cutting import Region
from .kinds import Kind, argument, hint, name_of, value_of
from .layout import dense_order, dense_shape, inverse
from .sizes import Declined, Variables, declared_limit, power_of_two_from
from .work import Work, work_formula

_INFIX = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.pow: "**",
    operator.matmul: "@",
}
# A range grows until verifying its top costs this much.
_MOST_FLOPS = {"cpu": 1 << 31, "cuda": 1 << 39}
_MOST_BYTES = {"cpu": 1 << 25, "cuda": 1 << 29}
_MOST_GROWTH = 4
_LEAST_TOP = 1024

_TEMPLATE = '''"""{summary}"""

import torch
import torch.nn.functional as F
{constants}

{model}

def get_inputs():
    return [
{draws}    ]
'''


class OpFile:
    """`model` is the class. With the types in its docstring, it is all that a kernel depends on."""

    def __init__(self, region: Region, follows_autograd: bool) -> None:
        if not all(isinstance(value_of(n), torch.Tensor) for n in region.inputs + region.outputs):
            raise Declined("a value at its border is no tensor")
        if len({value_of(n).untyped_storage()._cdata for n in region.outputs}) < len(
            region.outputs
        ):
            raise Declined("two of its results share their memory")
        self.region = region
        self.backward = follows_autograd and any(value_of(n).requires_grad for n in region.outputs)
        self._has_gradient = [self.backward and value_of(n).requires_grad for n in region.inputs]
        self._uses: Counter[str] = Counter()
        self._names = {node: self._unique(self._role(node)) for node in region.inputs}
        self.arguments = list(self._names.values())
        self._shapes = [dense_shape(value_of(node)) for node in region.inputs]
        self.variables = Variables(dict(zip(self.arguments, self._shapes, strict=True)))
        self.sizes = {v.name: hint([v.size])[0] for v in self.variables.all}
        self.limits = {v.name: declared_limit(v.size) for v in self.variables.all}
        self.model = self._model()
        self.name = f"{self._summary()}_{hashlib.sha256(self.model.encode()).hexdigest()[:8]}"

    def _unique(self, name: str) -> str:
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"

    def _role(self, node: Node) -> str:
        users = [user for user in self.region.steps if node in user.all_input_nodes]
        if value_of(node).dtype == torch.bool:
            return "mask"
        for write in self.region.writes:
            if node in (write.cache, write.places):
                return "cache" if node is write.cache else "places"
        for user in users:
            if name_of(user) == "linear" and argument(user, 2, "bias") is node:
                return "bias"
            place = {"linear": 1, "addmm": 2, "t": 0, "getattr": 0}.get(name_of(user))
            if place is not None and argument(user, place, "weight") is node:
                return "weight"
        return "vector" if value_of(node).ndim == 1 else "x"

    def _summary(self) -> str:
        kinds = Counter(self.region.kinds)
        names = [name_of(node) for node in self.region.nodes]
        if kinds[Kind.ATTENTION] or (kinds[Kind.PRODUCT] == 2 and "softmax" in names):
            return "attention"
        words = ["softmax" if "softmax" in names else "norm"] * bool(kinds[Kind.REDUCTION])
        if count := kinds[Kind.PRODUCT]:
            words.append(("product", "two_products", "three_products")[count - 1])
            last = max(i for i, kind in enumerate(self.region.kinds) if kind is Kind.PRODUCT)
            words += [name for name in ("silu", "gelu", "relu", "tanh") if name in names][:1]
            words += ["add"] * (count == 1 and "add" in names[last:])
        return "_".join(words)

    def _value(self, value: Any) -> str:
        if isinstance(value, Node):
            return self._names.get(value) or self._value(value_of(value))
        if isinstance(value, torch.SymInt):
            text = self.variables.text(value)
            return text if text.isalnum() else f"({text})"
        if isinstance(value, (float, torch.SymFloat)):
            number = float(value)  # Of a symbol, this makes a guard.
            return repr(number) if math.isfinite(number) else f'float("{number}")'
        if isinstance(value, slice):
            ends = (value.start, value.stop, *([] if value.step is None else [value.step]))
            return ":".join("" if end is None else self._value(end) for end in ends)
        if isinstance(value, (tuple, list)):
            items = ", ".join(map(self._value, value))
            return (
                f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            )
        if isinstance(value, torch.device):
            return f"{self.arguments[0]}.device"
        if value is None or isinstance(value, (int, str, torch.dtype, torch.memory_format)):
            return repr(value)
        if value is ...:
            return "..."
        raise Declined(f"it has an argument of the type {type(value).__name__}")

    def _call(self, node: Node) -> str:
        name, operands = name_of(node), [self._value(each) for each in node.args]
        if node.target is operator.getitem:
            index = (
                operands[1][1:-1]
                if isinstance(node.args[1], tuple) and node.args[1]
                else operands[1]
            )
            return f"{operands[0]}[{index}]"
        if node.target is getattr:
            return f"{operands[0]}.{node.args[1]}"
        if node.target is operator.neg:
            return f"-{operands[0]}"
        if node.target in _INFIX:
            return f" {_INFIX[node.target]} ".join(f"({x})" if x[0] == "-" else x for x in operands)
        operands += [f"{key}={self._value(value)}" for key, value in node.kwargs.items()]
        if node.op == "call_method":
            return f"{operands[0]}.{name}({', '.join(operands[1:])})"
        for home, module in (("F", torch.nn.functional), ("torch", torch)):
            if getattr(module, name, None) is node.target:
                return f"{home}.{name}({', '.join(operands)})"
        raise Declined(f"it calls {node.target}")

    def _body(self) -> list[str]:
        lines = []
        for node in self.region.inputs:
            if order := dense_order(value_of(node)):
                lines.append(f"{self._names[node]} = {self._names[node]}.permute({inverse(order)})")
        for node in self.region.steps:
            call = self._call(node)
            self._names[node] = self._unique(name_of(node).replace("scaled_dot_product_", ""))
            lines.append(f"{self._names[node]} = {call}")
        if dtype := self.region.autocast:
            entry = f"with torch.autocast({self.region.device.type!r}, {dtype}):"
            lines = [entry, *(f"    {line}" for line in lines)]
        results = [
            self._names[node]
            + (f".permute({order})" if (order := dense_order(value_of(node))) else "")
            for node in self.region.outputs
        ]
        lines += [f"return {', '.join(results)}"] if results else []
        used = set(re.findall(r"\w+", "\n".join(lines)))
        sizes = [v for v in self.variables.all if v.name in used]
        return [f"{v.name} = {v.tensor}.shape[{v.axis}]" for v in sizes] + lines

    def _model(self) -> str:
        types = [
            f"{name}: {str(dtype).removeprefix('torch.')}{sizes}" + ", with a gradient" * marked
            for name, (sizes, dtype), marked in zip(
                self.arguments, self.types(), self._has_gradient, strict=True
            )
        ]
        lines = ['"""', *types, '"""', *self._body()]
        head = (
            f"class Model(torch.nn.Module):\n    def forward(self, {', '.join(self.arguments)}):\n"
        )
        return head + "".join(f"        {line}\n" for line in lines)

    def sizes_of(self, inputs: Sequence[torch.Tensor]) -> dict[str, int]:
        named = dict(zip(self.arguments, inputs, strict=True))
        return {v.name: named[v.tensor].shape[v.axis] for v in self.variables.all}

    def rounded(self, sizes: dict[str, int]) -> dict[str, int]:
        """Calls of about the same size share their kernel, and its timing."""
        return {
            name: min(power_of_two_from(size), self.limits[name] or 1 << 31)
            for name, size in sizes.items()
        }

    @functools.cached_property
    def work(self) -> Callable[[dict[str, int]], Work]:
        return work_formula(self.region, self.variables)

    def tops(self, sizes: dict[str, int]) -> dict[str, int]:
        """How far each size is verified, for a kernel that is timed at `sizes`."""
        device, tops = self.region.device.type, dict(sizes)

        def affordable(trial: dict[str, int]) -> bool:
            work = self.work(trial)
            growth = work.bytes - self.work(sizes).bytes
            return work.flops <= _MOST_FLOPS[device] and growth <= _MOST_BYTES[device]

        growing = [name for name, most in self.limits.items() if not most]
        tops |= {name: most for name, most in self.limits.items() if most}
        while growing:
            for name in list(growing):
                wanted = tops[name] < max(_MOST_GROWTH * sizes[name], _LEAST_TOP)
                if wanted and affordable(tops | {name: 2 * tops[name]}):
                    tops[name] *= 2
                else:
                    growing.remove(name)
        return tops

    def types(self) -> list[tuple[str, torch.dtype]]:
        """Each input's sizes, as source, and its dtype."""
        return [
            (f"[{', '.join(map(self.variables.text, shape))}]", value_of(node).dtype)
            for node, shape in zip(self.region.inputs, self._shapes, strict=True)
        ]

    def present_types(self) -> list[tuple[torch.dtype, tuple[int, ...]]]:
        inputs = zip(self.region.inputs, self._shapes, strict=True)
        return [(value_of(node).dtype, hint(shape)) for node, shape in inputs]

    def _plain_draws(self) -> Iterator[str]:
        for name, shape, (sizes, dtype) in zip(
            self.arguments, self._shapes, self.types(), strict=True
        ):
            scale = f" / {round(math.sqrt(hint(shape)[-1]))}" if name.startswith("weight") else ""
            normal = f"torch.randn({sizes}, dtype={dtype}){scale},"
            yield f"torch.rand({sizes}) < 0.9," if dtype == torch.bool else normal

    def text(self, sizes: dict[str, int], summary: str = "", draws: Sequence[str] = ()) -> str:
        constants = "".join(f"{name} = {size}\n" for name, size in sizes.items())
        lines = [
            re.sub(r"^(.*),(  #.*)?$", r"(\1).requires_grad_(),\2", draw) if marked else draw
            for draw, marked in zip(draws or self._plain_draws(), self._has_gradient, strict=True)
        ]
        for write in self.region.writes:
            lines[self.region.inputs.index(write.places)] = f"{write.draw},"
        return _TEMPLATE.format(
            summary=summary or "A region of a compiled model.",
            constants=constants and "\n" + constants,
            model=self.model,
            draws="".join(f"        {draw}\n" for draw in lines),
        )


def module_path(region: Region) -> str:
    """Where its heaviest node is in the model: `model.layers.0.mlp.gate_proj`."""
    heavy = (Kind.PRODUCT, Kind.ATTENTION)
    node = region.nodes[next((i for i, kind in enumerate(region.kinds) if kind in heavy), 0)]
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    # Dynamo's own wrappers call the model `fn` or `args[0]`.
    path = re.sub(r"^L\['(fn|args'\]\[0)", "", paths[-1] if paths else "")
    words = [
        w for w in re.findall(r"\w+", path) if w not in ("L", "G", "self", "_modules", "getattr")
    ]
    return ".".join(words) or "forward"
