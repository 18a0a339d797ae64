"""Sizes as polynomials in symbols: fitting them to points, and their text."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

Point = dict[str, int]
Product = tuple[str, ...]
Polynomial = dict[Product, int]

MOST_FACTORS = 4
MOST_TERMS = 3
_MOST_ATTEMPTS = 3000
_TERM = r"\d+|(?:\d+\*)?[A-Za-z_]\w*(?:\*[A-Za-z_]\w*)*"


def _product_at(product: Product, point: Point) -> int:
    return math.prod(point[symbol] for symbol in product)


def value_at(polynomial: Polynomial, point: Point) -> int:
    return sum(factor * _product_at(product, point) for product, factor in polynomial.items())


def format_size(polynomial: Polynomial) -> str:
    text = ""
    for product, factor in sorted(
        polynomial.items(), key=lambda term: (term[1] < 0, -len(term[0]))
    ):
        number = [str(abs(factor))] if abs(factor) != 1 or not product else []
        text += (" - " if factor < 0 else " + ") + "*".join([*number, *product])
    return text.removeprefix(" + ") if text.startswith(" + ") else "0" + text


def parse_size(text: str, symbols: Sequence[str]) -> Polynomial | None:
    """None if the text is no size in those symbols."""
    if not re.fullmatch(f"(?:{_TERM})(?: [-+] (?:{_TERM}))*", text):
        return None
    polynomial: Polynomial = {}
    for sign, term in re.findall(r"([-+]) (\S+)", "+ " + text):
        parts = term.split("*")
        number = int(parts.pop(0)) if parts[0].isdigit() else 1
        if not set(parts) <= set(symbols):
            return None
        polynomial[tuple(parts)] = -number if sign == "-" else number
    return polynomial


def _solve(rows: list[list[int]]) -> list[Fraction] | None:
    """The one solution of the equations whose right sides are the last column."""
    matrix = [[Fraction(x) for x in row] for row in rows]
    count = len(rows[0]) - 1
    for i in range(count):
        pivot = next((r for r in range(i, len(matrix)) if matrix[r][i]), None)
        if pivot is None:
            return None
        matrix[i], matrix[pivot] = matrix[pivot], matrix[i]
        top = [x / matrix[i][i] for x in matrix[i]]
        matrix = [
            top if r == i else [x - row[i] * y for x, y in zip(row, top, strict=True)]
            for r, row in enumerate(matrix)
        ]
    return None if any(row[-1] for row in matrix[count:]) else [row[-1] for row in matrix[:count]]


def _forms(symbols: list[str], most_terms: int) -> Iterator[tuple[Product, ...]]:
    """Simplest first. The empty product is the number on its own."""
    products = [
        product
        for degree in range(MOST_FACTORS + 1)
        for product in itertools.combinations_with_replacement(symbols, degree)
    ]
    for count in range(1, most_terms + 1):
        yield from sorted(
            itertools.islice(itertools.combinations(products, count), _MOST_ATTEMPTS),
            key=lambda form: sum(map(len, form)),
        )


def fit(points: Sequence[Point], values: Sequence[int]) -> Polynomial | None:
    """With whole factors, and fewer terms than points, so that one at least is left to check it."""
    distinct = len({tuple(point.values()) for point in points})
    forms = _forms(list(points[0]), min(MOST_TERMS, distinct - 1))
    # Two points cannot check `T + 1`, but a slope of exactly one is seldom chance.
    shifts = ({(s,): 1, (): values[0] - points[0][s]} for s in points[0])
    for form in forms:
        rows = [
            [*(_product_at(p, at) for p in form), v] for at, v in zip(points, values, strict=True)
        ]
        factors = _solve(rows)
        if factors and all(factor.denominator == 1 for factor in factors):
            return {product: int(factor) for product, factor in zip(form, factors, strict=True)}
    return next((p for p in shifts if [value_at(p, at) for at in points] == list(values)), None)
