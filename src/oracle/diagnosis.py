"""Words for a wrong result that help to find the fault: how many, how bad, and where."""

import math

import torch

from .case import Case, Finding, is_exact
from .tensors import as_bytes, flat

_PERIODS = (2, 4, 8, 16, 32, 64, 128, 256)
_SAMPLE = 1 << 20


def _unravel(offset: int, shape: tuple[int, ...]) -> list[int]:
    index = []
    for size in reversed(shape):
        offset, remainder = divmod(offset, size)
        index.append(remainder)
    return index[::-1]


def _value(tensor: torch.Tensor, offset: int) -> str:
    element = flat(tensor)[offset : offset + 1]
    if is_exact(tensor.dtype):
        return str(
            (
                as_bytes(element)
                if tensor.element_size() == 1 and tensor.dtype != torch.int8
                else element
            ).item()
        )
    return f"{element.double().item():.7g}"


def _axis_pattern(hit: torch.Tensor, axis: int, name: str) -> str | None:
    """`hit` says which indices of one axis have a wrong element."""
    size, indices = len(hit), hit.nonzero().flatten()
    if len(indices) == size:
        return None
    first, last, where = int(indices[0]), int(indices[-1]), f"{name} (axis {axis})"
    if last - first + 1 == len(indices):
        edge = "the last" if last == size - 1 else "the first" if first == 0 else "only"
        return f"{edge} {len(indices)} of {size} {where}: {first}..{last}"
    for period in _PERIODS:
        residues = (indices % period).unique().tolist()
        if (
            2 * period <= size
            and len(residues) < period
            and len(indices) >= 0.9 * len(residues) * (size // period)
        ):
            return f"{where} whose index mod {period} is in {residues[:16]}"
    return f"{len(indices)} scattered {where} between {first} and {last}"


def _position_pattern(wrong: torch.Tensor) -> str:
    patterns, box = [], 1
    for axis in range(wrong.ndim):
        hit = wrong.reshape(math.prod(wrong.shape[:axis]), wrong.shape[axis], -1).any(2).any(0)
        name = (
            {1: "columns", 2: "rows"}.get(wrong.ndim - axis, "slices")
            if wrong.ndim > 1
            else "elements"
        )
        patterns.append(_axis_pattern(hit, axis, name))
        indices = hit.nonzero()
        box *= int(indices[-1] - indices[0]) + 1
    found = [pattern for pattern in patterns if pattern]
    if not found:
        return "They are spread over the whole tensor."
    one_tile = len(found) > 1 and box > 1 and 2 * int(wrong.count_nonzero()) > box
    return f"They {'form one tile:' if one_tile else 'lie in'} {'; '.join(found)}."


def _value_pattern(
    got: torch.Tensor, want: torch.Tensor, wrong: torch.Tensor, poison: int
) -> str | None:
    offsets = flat(wrong)[: 1 << 30].nonzero().flatten()
    offsets = offsets[:: max(1, len(offsets) // _SAMPLE)]
    if len(offsets) == 0:
        return None
    raw = as_bytes(got).view(-1, got.element_size())[offsets]
    unwritten = (raw == poison).all(1)
    kinds = {
        "were never written (they still hold the poison)": unwritten,
        "are zero": (raw == 0).all(1),
    }
    if not is_exact(got.dtype):
        values = raw.view(got.dtype).flatten().double()
        kinds["are NaN (poisoned workspace and guard bands read as NaN)"] = (
            values.isnan() & ~unwritten
        )
        kinds["are infinite"] = values.isinf()
    shares = {kind: float(mask.double().mean()) for kind, mask in kinds.items()}
    found = [
        f"{'All' if share == 1 else f'{share:.1%}'} of them {kind}."
        for kind, share in shares.items()
        if share > 0.001
    ]
    if not found and not is_exact(got.dtype) and len(offsets) > 8:
        expected = (
            as_bytes(want)
            .view(-1, want.element_size())[offsets]
            .view(want.dtype)
            .flatten()
            .double()
        )
        factor = float(values @ expected / (expected @ expected))
        if (values - factor * expected).norm() < 0.1 * (values - expected).norm():
            found.append(f"They are {factor:.5g} times the expected values.")
    return " ".join(found) or None


def diagnose(case: Case, position: int, got: torch.Tensor, finding: Finding, poison: int) -> str:
    slot = finding.slot
    if finding.objection:
        return finding.objection
    settled = got if finding.settled is None else finding.settled
    if is_exact(slot.dtype):
        want = case.own[position]
        wrong = (as_bytes(settled) != as_bytes(want)).view(*got.shape, -1).any(-1)
        worst, figures = int(flat(wrong).byte().argmax()), "It must be exact."
    else:
        expectation = case.expectations[position]
        want = expectation.yardstick.want
        masks, worst, largest, offset = [], 0, -1.0, 0
        for _, each in expectation.yardstick.deviations(settled, expectation.also_right):
            masks.append(each > finding.tolerance.element)
            if float(each.max()) > largest:
                worst, largest = offset + int(each.argmax()), float(each.max())
            offset += len(each)
        wrong = torch.cat(masks).view(got.shape)
        figures = (
            f"Error in norm {finding.errors.norm:.3g} (limit {finding.tolerance.norm:.3g}), "
            f"in the worst element {finding.errors.element:.3g} (limit "
            f"{finding.tolerance.element:.3g})."
        )

    count = int(wrong.count_nonzero())
    example = (
        f"The worst is {slot.name}{_unravel(worst, slot.shape)}: "
        f"got {_value(got, worst)}, expected {_value(want, worst)}."
    )
    if count == 0:
        where = " everywhere, though no single element is out of bounds" if got.numel() > 1 else ""
        return (
            f"{slot.name} is a little off{where}. {figures} {example} Look for a lower precision "
            "than the op's, an approximation, a wrong constant, or a very long sum in one "
            "accumulator."
        )
    lines = [
        f"{count} of {got.numel()} elements of {slot.name} are wrong. {example}",
        figures,
        _position_pattern(wrong) if got.numel() > 1 else None,
        _value_pattern(got, want, wrong, poison),
    ]
    return "\n".join(line for line in lines if line)
