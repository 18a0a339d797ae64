"""How far one tensor is from another, in chunks, so that no step needs a second full copy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from .tensors import flat

# Shorter rows say too little about the size of their elements.
SHORTEST_ROW = 32
# Below the smallest normal float32, chips differ in what they flush to zero.
UNDERFLOW = 1.2e-38


@dataclass(frozen=True)
class Errors:
    """A measured error, or the limit on one. A non-finite mismatch is an infinite error."""

    norm: float  # |got - want| / |want|, in the 2-norm.
    element: float  # The largest |got - want| / (|want| + the mean |want| around it).

    def within(self, limit: "Errors") -> bool:
        return self.norm <= limit.norm and self.element <= limit.element

    def __or__(self, other: "Errors") -> "Errors":
        return Errors(max(self.norm, other.norm), max(self.element, other.element))

    def __mul__(self, factor: float) -> "Errors":
        return Errors(self.norm * factor, self.element * factor)


def _finite_size(values: torch.Tensor) -> torch.Tensor:
    return values.abs().nan_to_num_(0.0, 0.0)


class Yardstick:
    """Measures tensors against `want`, relative to its own scale."""

    def __init__(self, want: torch.Tensor, least_norm: float = 0, by_columns: bool = False) -> None:
        """`least_norm` stands in for its own, if that is less.

        With `by_columns`, an element's surroundings are its column too.
        """
        self.want = want.contiguous()
        self._chunk = 1 << (24 if want.is_cuda else 17)
        width = want.shape[-1] if want.ndim else 1
        self._width = width if SHORTEST_ROW <= width <= 1 << 22 else 1
        totals = torch.zeros(3, dtype=torch.float64, device=want.device)
        columns = totals.new_zeros(self._width)
        for (rows,) in self._chunks(self.want):
            size = _finite_size(rows)
            if by_columns:
                columns += size.sum(0)
            totals += torch.stack(
                [size.sum(), size.square_().sum(), rows.isfinite().logical_not_().sum()]
            )
        total, squares, self.non_finite = totals.tolist()
        self.norm = math.sqrt(squares)
        self._mean = total / max(want.numel() - self.non_finite, 1)
        if self.norm < least_norm:
            self.norm, self._mean = least_norm, least_norm / math.sqrt(want.numel())
        height = want.numel() // self._width
        self._columns = columns / height if by_columns and height >= SHORTEST_ROW else None

    def _chunks(self, *tensors: torch.Tensor) -> Iterator[list[torch.Tensor]]:
        step = max(1, self._chunk // self._width)
        pieces = (flat(tensor).view(-1, self._width).split(step) for tensor in tensors)
        for chunk in zip(*pieces, strict=True):
            if chunk[0].numel():
                yield [rows.double() for rows in chunk]

    def _distance(self, got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
        distance = (got - want).abs_().nan_to_num_(math.inf, math.inf).sub_(UNDERFLOW).clamp_min_(0)
        if self.non_finite:
            distance.masked_fill_((got == want) | (got.isnan() & want.isnan()), 0)
        return distance

    def deviations(
        self, got: torch.Tensor, also_right: Sequence[torch.Tensor] = ()
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """For each chunk: its error's 2-norm, and each element's error.

        An element's error is taken to the nearest of `want` and `also_right`.
        """
        for rows, want, *others in self._chunks(got, self.want, *also_right):
            distance = self._distance(rows, want)
            norm = torch.linalg.vector_norm(distance)
            for other in others:
                distance = torch.minimum(distance, self._distance(rows, other))
            size = _finite_size(want)
            around = (
                size.mean(1, keepdim=True).clamp_min_(self._mean) if self._width > 1 else self._mean
            )
            if self._columns is not None:
                around = self._columns.clamp_min(around)
            yield norm, distance.div_(size.add_(around).clamp_min_(UNDERFLOW)).view(-1)

    def element_errors(self, got: torch.Tensor) -> torch.Tensor:
        return torch.cat([each for _, each in self.deviations(got)]).view(got.shape)

    def measure(self, got: torch.Tensor, also_right: Sequence[torch.Tensor] = ()) -> Errors:
        parts = [torch.stack([norm, each.max()]) for norm, each in self.deviations(got, also_right)]
        if not parts:
            return Errors(0.0, 0.0)
        norms, worst = zip(*torch.stack(parts).tolist(), strict=True)
        return Errors(math.hypot(*norms) / max(self.norm, UNDERFLOW), max(worst))
