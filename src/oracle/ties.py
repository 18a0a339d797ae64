"""Index outputs, such as argmax's, where equal values leave the answer open."""

from dataclasses import dataclass
from typing import Any

import torch

from .problem import Inputs, Problem
from .tensors import storage_key
from .trace import OperatorMode, operator_name

SELECTING = {"argmax", "argmin", "max", "min", "topk", "sort", "median", "kthvalue"}


@dataclass(frozen=True)
class _Selection:
    values: torch.Tensor
    axis: int
    indices: torch.Tensor


class _Selections(OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        self.by_storage: dict[int, _Selection] = {}

    def intercept(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        name = operator_name(func)
        if name == "_to_copy" and storage_key(args[0]) in self.by_storage:
            self.by_storage[storage_key(result)] = self.by_storage[storage_key(args[0])]
        elif name in SELECTING and (name.startswith("arg") or isinstance(result, tuple)):
            declared = {a.name: a.default_value for a in func._schema.arguments}
            axis = (declared | dict(zip(declared, args, strict=False)) | kwargs).get("dim")
            indices = result[1] if isinstance(result, tuple) else result
            values = args[0].flatten() if axis is None else args[0]
            self.by_storage[storage_key(indices)] = _Selection(values, axis or 0, indices)
        return result


def tied_elements(
    problem: Problem, inputs: Inputs, position: int, got: torch.Tensor
) -> torch.Tensor | None:
    """Which elements of `got` pick a value equal to the one that the op picked.

    None unless the result at `position` is the indices of a selecting operator.
    """
    if not SELECTING & set(problem.trace.operators):
        return None
    with _Selections() as selections:
        result = problem.run(inputs)[position]
    selection = selections.by_storage.get(storage_key(result))
    if selection is None or not torch.equal(result.flatten().long(), selection.indices.flatten()):
        return None
    values, axis = selection.values, selection.axis
    shape = list(values.shape)
    shape[axis] = -1
    chosen = got.long().reshape(shape)
    valid = chosen.clamp(0, values.shape[axis] - 1)
    tied = values.gather(axis, valid) == values.gather(axis, selection.indices.reshape(shape))
    distinct = (chosen.sort(axis).values.diff(dim=axis) != 0).all(axis, keepdim=True)
    return torch.reshape(tied & distinct & (valid == chosen), got.shape)
