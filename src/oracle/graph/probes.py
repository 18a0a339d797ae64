"""Picks the sizes at which to trace an op whose sizes vary."""

import math
import random
from collections.abc import Iterator

from ..problem import Problem
from ..request import Overrides, parse_range

_ENOUGH_VALUES = 8
_FINEST_STEP = 8
_PRIMES = [n for n in range(3, 2000) if all(n % d for d in range(2, math.isqrt(n) + 1))]


def _between(values: list[int]) -> range:
    """Sizes like those of several --set, as round as they are if there is room for that."""
    step, span = math.gcd(*values), max(values) - min(values)
    while span // step < _ENOUGH_VALUES and step % 2 == 0 and step > _FINEST_STEP:
        step //= 2
    return range(min(values), max(values) + 1, step)


def spans_of(timed: list[Problem]) -> dict[str, range]:
    """Of the constants that --set and --range vary."""
    request, spans = timed[0].request, {}
    for name in dict.fromkeys(name for shape in request.timed_shapes() for name in shape):
        values = [vars(problem.module).get(name) for problem in timed]
        whole = [value for value in values if type(value) is int and value > 0]
        if whole == values and len(set(whole)) > 1:
            spans[name] = _between(whole)
    for name, span in map(parse_range, request.ranges):
        spans |= {name: span} if len(span) > 1 else {}
    return spans


def _generic_values(span: range) -> list[int]:
    """Small, since the op may have to run, but unlikely to equal any other size."""
    unit = math.gcd(span.start, span.step)
    primes = [unit * prime for prime in _PRIMES if unit * prime in span]
    if len(primes) >= _ENOUGH_VALUES:
        return (primes[6:] if len(primes) > 3 * _ENOUGH_VALUES else primes)[: 3 * _ENOUGH_VALUES]
    # A range of a few values is too short to fit a formula on, so the sizes go on past its end.
    longer = range(span.start, max(span.stop, span.start + _ENOUGH_VALUES * span.step), span.step)
    return [size for size in longer[: 3 * _ENOUGH_VALUES] if size > 2]


def probe_shapes(base: Overrides, spans: dict[str, range], count: int) -> Iterator[Overrides]:
    """The same ones every time, so that an op's graph and its hash are."""
    chooser = random.Random(0)
    left: dict[str, list[int]] = {name: [] for name in spans}
    for _ in range(count):
        point: dict[str, int] = {}
        for name, span in spans.items():
            if not left[name]:
                values = _generic_values(span)
                chooser.shuffle(values)
                left[name] = sorted(values, key=span.__contains__, reverse=True)
            point[name] = next((v for v in left[name] if v not in point.values()), left[name][0])
            left[name].remove(point[name])
        yield base | {name: str(size) for name, size in point.items()}
