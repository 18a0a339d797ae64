"""What the user asked for: OpRequest in src/evaluate/op.hpp, and the shapes that it names."""

import os
import random
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .errors import BadInput

LARGEST_SIZE = 1 << 40

Overrides = dict[str, str]

RANDOM_RANGE_POINTS = 3
DENSE_SIZES = (
    129, 2, 3, 65, 257, 7, 33, 17, 127, 128, 1025, 513, 5, 4, 8, 9, 16, 63, 64, 31, 32, 15, 6, 97,
    193, 255, 256, 385, 2049, 4097, 512, 1024, 8193,
)  # fmt: skip
MOST_DENSE_SHAPES = 40


@dataclass(frozen=True)
class OpRequest:
    path: str
    name: str = ""
    sets: list[str] = field(default_factory=list)
    ranges: list[str] = field(default_factory=list)
    baseline: str = "both"
    max_autotune: bool = False
    against: list[str] = field(default_factory=list)
    train: bool = False
    backward: bool = False
    allow_tf32: bool = False
    norm_tolerance: float | None = None
    element_tolerance: float | None = None
    emulate: bool = False
    arch: str = ""  # That of the worker.
    ragged: list[str] = field(default_factory=list)  # Further shapes, for the emulator.

    @staticmethod
    def from_json(values: dict[str, Any]) -> "OpRequest":
        return OpRequest(**{f.name: values[f.name] for f in fields(OpRequest) if f.name in values})

    @property
    def file(self) -> Path:
        return Path(os.path.abspath(self.path))

    def timed_shapes(self) -> list[Overrides]:
        return [parse_set(text) for text in self.sets] or [{}]

    def _shapes_at(self, points: list[dict[str, int]]) -> list[Overrides]:
        base = self.timed_shapes()[0]
        shapes = [base | {name: str(size) for name, size in point.items()} for point in points]
        return list({format_set(shape): shape for shape in shapes}.values())

    def range_corners(self) -> list[Overrides]:
        """On top of the first shape: all ranges at their least, at their most, and each at its."""
        sizes = dict(map(parse_range, self.ranges))
        lowest = {name: values[0] for name, values in sizes.items()}
        points = [lowest, {name: values[-1] for name, values in sizes.items()}]
        points += [lowest | {name: values[-1]} for name, values in sizes.items()]
        return self._shapes_at(points) if sizes else []

    def range_shapes(self) -> list[Overrides]:
        """The corners of the ranges, and random points inside them."""
        sizes, corners = dict(map(parse_range, self.ranges)), self.range_corners()
        # Round edges say nothing of ragged tails, so one point lies just inside the upper ones.
        points = [{name: values[max(len(values) - 2, 0)] for name, values in sizes.items()}]
        chooser = random.SystemRandom()
        for _ in range(RANDOM_RANGE_POINTS):
            points.append({name: chooser.choice(values) for name, values in sizes.items()})
        return corners + [
            each for each in self._shapes_at(points) if corners and each not in corners
        ]

    def part_way(self, shape: Overrides, share: float) -> Overrides:
        """From the ranges' least sizes towards `shape`, on a logarithmic scale."""
        point = {}
        for name, values in map(parse_range, self.ranges):
            steps = values.index(int(shape[name]))
            point[name] = values[min(round((steps + 1) ** share) - 1, steps)]
        return self._shapes_at([point])[0]

    def dense_shapes(self) -> list[Overrides]:
        """Small sizes, and those around tiles and thread counts; the most telling come first."""
        sizes = dict(parse_range(text) for text in self.ranges)
        shapes = []
        for turn, size in enumerate(DENSE_SIZES):
            # While one range has its turn the others stay small, and unlike each other.
            for name in sizes:
                point = {
                    other: _nearest(values, size if other == name else 3 + (turn + 5 * i) % 14)
                    for i, (other, values) in enumerate(sizes.items())
                }
                if size <= sizes[name][-1]:
                    shapes.append(self.timed_shapes()[0] | {k: str(v) for k, v in point.items()})
        return list({format_set(shape): shape for shape in shapes}.values())[:MOST_DENSE_SHAPES]


def _nearest(values: range, size: int) -> int:
    """The least that is at least `size`. Below the range, `size` counts steps from its start."""
    place = size - 1 if size < values[0] else -(-(size - values[0]) // values.step)
    return values[min(place, len(values) - 1)]


def parse_set(text: str) -> Overrides:
    overrides = {}
    # A comma starts the next override only before NAME=, so that a value may be a tuple.
    for part in re.split(r",(?=\s*\w+\s*=)", text):
        name, _, value = (piece.strip() for piece in part.partition("="))
        if not name.isidentifier() or not value:
            raise BadInput(f"--set {text}: expected NAME=VALUE[,NAME=VALUE], such as M=512,N=256.")
        overrides[name] = value
    return overrides


def format_set(overrides: Overrides) -> str:
    return ",".join(f"{name}={value}" for name, value in overrides.items())


def parse_range(text: str) -> tuple[str, range]:
    match = re.fullmatch(r"\s*(\w+)\s*=\s*(\d+)\s*\.\.\s*(\d+)\s*(?::\s*([1-9]\d*)\s*)?", text)
    if not match or int(match[2]) > int(match[3]):
        raise BadInput(
            f"--range {text}: expected NAME=LOW..HIGH or NAME=LOW..HIGH:STEP with LOW at most "
            "HIGH, such as T=1..4096."
        )
    if int(match[3]) > LARGEST_SIZE:
        raise BadInput(
            f"--range {text} ends at a size that no device can hold, so it cannot be verified. "
            "Give the largest size that you use."
        )
    return match[1], range(int(match[2]), int(match[3]) + 1, int(match[4] or 1))
