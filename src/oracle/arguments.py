"""Forward's arguments and results as named leaves, however they are nested."""

import copy
import dataclasses
import enum
import inspect
import logging
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .named import signature_of

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Steps = tuple[Any, ...]  # Keys, positions and attribute names.

_CONTAINERS = (list, tuple, dict, OrderedDict, defaultdict, deque)
_OPAQUE = (torch.Tensor, type, ModuleType, enum.Enum, logging.Logger, str, int, float)


def members(value: Any) -> dict[Any, Any] | None:
    """What a container or an object holds; None for anything else."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, _OPAQUE) or inspect.isroutine(value):
        return None
    declared = [vars(kind).get("__slots__", ()) for kind in type(value).__mro__]
    slots = [name for names in declared for name in ([names] if isinstance(names, str) else names)]
    found = {n: getattr(value, n) for n in slots if not n.startswith("__") and hasattr(value, n)}
    return found | vars(value) if hasattr(value, "__dict__") else found or None


def walk(
    value: Any, skip: Callable[[Any], bool] = lambda _: False
) -> Iterator[tuple[Steps, Any, bool]]:
    """Each value at any depth, with the way to it and whether it is a leaf."""
    seen = set()

    def visit(steps: Steps, item: Any) -> Iterator[tuple[Steps, Any, bool]]:
        inside = members(item)
        if id(item) in seen or (steps and skip(item)):
            return
        yield steps, item, inside is None
        if inside is not None:
            if not isinstance(item, tuple):
                seen.add(id(item))
            for key, member in inside.items():
                yield from visit((*steps, key), member)

    return visit((), value)


def leaves_of(value: Any) -> dict[Steps, Any]:
    return {steps: item for steps, item, is_leaf in walk(value) if is_leaf}


def follow(value: Any, steps: Steps) -> Any:
    for step in steps:
        by_key = isinstance(value, dict) or isinstance(step, int)
        value = value[step] if by_key else getattr(value, step)
    return value


def dotted(steps: Steps) -> str:
    return ".".join(map(str, steps))


def is_container(value: Any) -> bool:
    return type(value) in _CONTAINERS or (isinstance(value, tuple) and hasattr(value, "_fields"))


@dataclass(frozen=True, eq=False)
class _Mould:
    """An object of the user's, from which copies with other tensors and numbers are made."""

    original: Any
    variable: dict[Steps, Any]
    shared: list[Any]

    def cast(self, values: list[Any]) -> Any:
        memo = {id(leaf): leaf for leaf in self.shared}
        given = list(zip(self.variable.items(), values, strict=True))
        memo |= {id(old): new for (_, old), new in given if isinstance(old, torch.Tensor)}
        fresh = copy.deepcopy(self.original, memo)
        for (steps, old), new in given:
            if not isinstance(old, torch.Tensor) and new is not old:
                owner = follow(fresh, steps[:-1])
                if isinstance(owner, dict | list | deque):
                    owner[steps[-1]] = new
                else:
                    object.__setattr__(owner, steps[-1], new)
        return fresh


@dataclass(frozen=True)
class _Packed:
    """Stands for an object in a pytree, and is unflattened to a fresh copy of it."""

    mould: _Mould
    values: list[Any]


pytree.register_pytree_node(
    _Packed,
    lambda packed: (packed.values, packed.mould),
    lambda values, mould: mould.cast(list(values)),
    flatten_with_keys_fn=lambda packed: (
        [
            (pytree.GetAttrKey(dotted(steps)), value)
            for steps, value in zip(packed.mould.variable, packed.values, strict=True)
        ],
        packed.mould,
    ),
)


def _pack(value: Any) -> Any:
    if members(value) is None:
        return value
    leaves = leaves_of(value)
    tensors: dict[int, Steps] = {}
    for steps, leaf in leaves.items():
        if isinstance(leaf, torch.Tensor):
            tensors.setdefault(id(leaf), steps)
    variable = {steps: leaves[steps] for steps in tensors.values()}
    # Beside tensors, a number is a position or a length. Elsewhere it is a setting.
    for steps, leaf in leaves.items() if tensors else ():
        if type(leaf) in (int, float) and not isinstance(follow(value, steps[:-1]), tuple):
            variable[steps] = leaf
    mould = _Mould(value, variable, [x for x in leaves.values() if not isinstance(x, set)])
    try:
        mould.cast(list(variable.values()))
    except (TypeError, copy.Error):
        if tensors:
            raise
        return value
    return _Packed(mould, list(variable.values()))


def _is_leaf(value: Any) -> bool:
    return not (is_container(value) or isinstance(value, _Packed))


def flatten(arguments: Arguments) -> tuple[list[Any], pytree.TreeSpec]:
    """Like tree_flatten, and it opens objects too."""
    return pytree.tree_flatten(pytree.tree_map(_pack, arguments, is_leaf=_is_leaf), _is_leaf)


def leaf_names(named: dict[str, Any]) -> list[str]:
    """The names of what `flatten` gives for these arguments."""
    packed = pytree.tree_map(_pack, named, is_leaf=_is_leaf)
    paths: list[Any] = [path for path, _ in pytree.tree_flatten_with_path(packed, _is_leaf)[0]]
    return [dotted(tuple(dataclasses.astuple(key)[0] for key in path)) for path in paths]


def accepts(function: Callable[..., Any], arguments: Arguments) -> bool:
    try:
        signature_of(function).bind(*arguments[0], **arguments[1])
    except TypeError:
        return False
    return True


def as_arguments(value: Any, function: Callable[..., Any]) -> Arguments:
    """Reads what get_inputs or get_init_inputs returned as a call of `function`."""
    if isinstance(value, Mapping):
        return (), dict(value)
    if not isinstance(value, list | tuple):
        return (() if value is None else (value,)), {}
    listed: Arguments = tuple(value), {}
    if not (len(value) == 2 and type(value[0]) in (list, tuple) and type(value[1]) is dict):
        return listed
    paired: Arguments = tuple(value[0]), value[1]
    if not accepts(function, listed):
        return paired
    # A list and a dict may also be two arguments.
    parameters = signature_of(function).parameters
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters.values())
    names_parameters = value[1] and (is_variadic or value[1].keys() <= parameters.keys())
    looks_paired = isinstance(value, tuple) or not value[0] or names_parameters
    is_pair = looks_paired and accepts(function, paired)
    return paired if is_pair else listed


def by_name(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments by name, in the order given."""
    parameters = signature_of(function).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return {
        names[i] if i < len(names) else f"arg{i}": value for i, value in enumerate(args)
    } | kwargs


def named_leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Through containers and dataclasses, but no other objects."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = members(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from named_leaves(f"{name}.{key}".lstrip("."), item)
    else:
        yield name, value


class Effects:
    """Where one call left its results: in what it returned, and in its arguments."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._before = leaves_of(named)
        self.objects = [
            steps for steps, item, is_leaf in walk(named) if not (is_leaf or is_container(item))
        ]
        self._opens_objects = False
        self.stored: list[Steps] = []  # The tensors that it rebound or appended.
        self.settings = {
            dotted(steps): leaf
            for steps, leaf in self._before.items()
            if not isinstance(leaf, torch.Tensor)
        }
        self.names: list[str] = []  # Of the outputs: the returned ones, then the stored ones.
        self.other_changes: list[Steps] = []

    def _returned(self, result: Any, named: dict[str, Any]) -> dict[str, torch.Tensor]:
        leaves = named_leaves("" if isinstance(result, dict) else "out", result)
        if self._opens_objects:
            given = {id(follow(named, steps)) for steps in self.objects}
            found = walk({"out": result}, skip=lambda item: id(item) in given)
            skipped = int(isinstance(result, dict))
            leaves = ((dotted(steps[skipped:]), item) for steps, item, _ in found)
        return {name: leaf for name, leaf in leaves if isinstance(leaf, torch.Tensor)}

    def note(self, result: Any, named: dict[str, Any]) -> None:
        # The plain walk is the quicker one, and a baseline is timed with it.
        self._opens_objects = any(
            not is_leaf and not is_container(item) for _, item, is_leaf in walk(result)
        )
        after = leaves_of(named)
        for steps, leaf in after.items():
            old = self._before.get(steps, ...)
            if isinstance(leaf, torch.Tensor):
                if leaf is not old:
                    self.stored.append(steps)
            elif leaf is not old and not (isinstance(old, int | float | str) and leaf == old):
                self.other_changes.append(steps)
        self.other_changes += [steps for steps in self._before if steps not in after]
        self.names = [*self._returned(result, named), *map(dotted, self.stored)]
        self._before = {}

    def outputs(self, result: Any, named: dict[str, Any]) -> list[torch.Tensor]:
        returned = self._returned(result, named).values()
        return [*returned, *(follow(named, steps) for steps in self.stored)]
