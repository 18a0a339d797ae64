"""Makes one graph with symbolic sizes from graphs of one structure at several sizes."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .encoding import Graph
from .node import Untraceable
from .sizes import Point, fit, format_size

# The node that raises a size to each power that a constant may follow.
_POWERS = {1.0: None, -1.0: "reciprocal", 0.5: "sqrt", -0.5: "rsqrt"}


@dataclass(frozen=True)
class Symbol:
    name: str
    input: int
    axis: int


def size_node(symbol: Symbol, served: Sequence[int], multiple: int) -> dict[str, Any]:
    attributes = {
        "symbol": symbol.name,
        "input": symbol.input,
        "axis": symbol.axis,
        "value": served[0],
        "low": min(served),
        "high": max(served),
        "multiple": multiple,
    }
    return {
        "op": "size", "name": symbol.name, "dtype": "int64", "shape": [], "inputs": [],
        "attributes": attributes, "source": "",
    }  # fmt: skip


def _blanked(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_blanked, value))
    return type(value) if type(value) in (int, float) else value


def structure_of(graph: Graph) -> tuple[Any, ...]:
    """All but the numbers."""
    return tuple(
        (
            entry["op"],
            entry["dtype"],
            len(entry["shape"]),
            tuple(entry["inputs"]),
            tuple((key, _blanked(value)) for key, value in entry["attributes"].items()),
        )
        for entry in graph
    )


def choose_symbols(graphs: Sequence[Graph], constants: Sequence[dict[str, Any]]) -> list[Symbol]:
    """The fewest input axes in which the others can be written. `constants` are the modules'."""
    axes = []
    for entries in zip(*graphs, strict=True):
        for axis in range(len(entries[0]["shape"]) if entries[0]["op"] == "input" else 0):
            values = [entry["shape"][axis] for entry in entries]
            equal = [name for name in constants[0] if [c.get(name) for c in constants] == values]
            own = re.sub(r"\W|^(?=\d)", "_", f"{entries[0]['name']}_{axis}", flags=re.ASCII)
            name = next((name for name in equal if name.isascii()), own)
            symbol = Symbol(name, entries[0]["attributes"]["index"], axis)
            axes.append((max(values) - min(values), not equal, values, symbol))
    symbols: list[Symbol] = []
    points: list[Point] = [{} for _ in graphs]
    for spread, _, values, symbol in sorted(axes, key=lambda axis: axis[:2]):
        if spread and not (symbols and fit(points, values)):
            symbols.append(symbol)
            points = [at | {symbol.name: size} for at, size in zip(points, values, strict=True)]
    return sorted(symbols, key=lambda symbol: (symbol.input, symbol.axis))


def _place(entry: dict[str, Any]) -> str:
    return f"{entry['op']} at {entry['source']}" if entry["source"] else str(entry["op"])


class _Generalizer:
    def __init__(self, points: Sequence[Point], leading: Graph) -> None:
        self.graph = list(leading)
        self._points = points
        self._fit: Callable[[tuple[int, ...]], Any] = functools.cache(lambda v: fit(points, v))

    def _size(self, values: Sequence[Any], entry: dict[str, Any]) -> Any:
        if isinstance(values[0], list):
            return [self._size(column, entry) for column in zip(*values, strict=True)]
        if all(value == values[0] for value in values):
            return values[0]
        if type(values[0]) is int and (polynomial := self._fit(tuple(values))):
            return format_size(polynomial)
        raise Untraceable(
            f"a number of its {_place(entry)} is {values[0]} at one shape and "
            f"{next(v for v in values if v != values[0])} at another, which is no sum of "
            "products of its inputs' sizes"
        )

    def _power_of_size(self, values: Sequence[float]) -> tuple[str, float, float] | None:
        """The size, the power and the factor that give these values."""
        for power in _POWERS if all(values) else [1.0]:
            roots = [value if power == 1 else abs(value) ** (1 / power) for value in values]
            whole = tuple(round(root) for root in roots)
            is_whole = all(map(math.isclose, roots, whole)) and (power == 1 or min(values) > 0)
            if is_whole and (polynomial := self._fit(whole)):
                return format_size(polynomial), power, 1.0
        sizes = [entry["attributes"]["symbol"] for entry in self.graph if entry["op"] == "size"]
        for size, power in ((size, power) for size in sizes for power in _POWERS):
            factors = [v / at[size] ** power for v, at in zip(values, self._points, strict=True)]
            if all(math.isclose(factor, factors[0]) for factor in factors):
                return size, power, float(f"{factors[0]:.14g}")
        return None

    def _append(self, model: dict[str, Any], **changes: Any) -> int:
        self.graph.append(model | changes)
        return len(self.graph) - 1

    def _varying_constant(self, entry: dict[str, Any], values: list[Any]) -> int:
        size, power, factor = self._power_of_size(values) or (self._size(values, entry), 1.0, 1.0)
        place = self._append(entry, attributes={"size": size})
        if op := _POWERS[power]:
            place = self._append(entry, op=op, inputs=[place], attributes={})
        if factor != 1:
            number = self._append(entry, shape=[], attributes={"value": factor})
            place = self._append(entry, op="mul", inputs=[place, number], attributes={})
        return place

    def add(self, entries: Sequence[dict[str, Any]], inputs: list[int]) -> int:
        entry = entries[0] | {"inputs": inputs}
        entry["shape"] = self._size([other["shape"] for other in entries], entry)
        columns = {
            key: [other["attributes"][key] for other in entries] for key in entry["attributes"]
        }
        if entry["op"] == "constant" and len(set(columns["value"])) > 1:
            return self._varying_constant(entry, columns["value"])
        attributes = {key: self._size(values, entry) for key, values in columns.items()}
        return self._append(entry, attributes=attributes)


def generalize(graphs: Sequence[Graph], points: Sequence[Point], size_nodes: Graph) -> Graph:
    generalizer = _Generalizer(points, size_nodes)
    places: list[int] = []
    for entries in zip(*graphs, strict=True):
        places.append(generalizer.add(entries, [places[i] for i in entries[0]["inputs"]]))
    return generalizer.graph
