"""What the user asked for: OpRequest in src/evaluate/op.hpp, and the shapes that it names."""

import os
import random
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .errors import BadInput

Overrides = dict[str, str]

RANDOM_RANGE_POINTS = 3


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
    allow_tf32: bool = False
    norm_tolerance: float | None = None
    element_tolerance: float | None = None

    @staticmethod
    def from_json(values: dict[str, Any]) -> "OpRequest":
        return OpRequest(**{f.name: values[f.name] for f in fields(OpRequest) if f.name in values})

    @property
    def file(self) -> Path:
        return Path(os.path.abspath(self.path))

    def timed_shapes(self) -> list[Overrides]:
        return [parse_set(text) for text in self.sets] or [{}]

    def range_shapes(self) -> list[Overrides]:
        """The edges of the ranges and random points inside them, on top of the first shape."""
        sizes = dict(parse_range(text) for text in self.ranges)
        if not sizes:
            return []
        lowest = {name: values[0] for name, values in sizes.items()}
        points = [lowest, {name: values[-1] for name, values in sizes.items()}]
        points += [lowest | {name: values[-1]} for name, values in sizes.items()]
        # Round edges say nothing of ragged tails, so one point lies just inside the upper ones.
        points.append({name: values[max(len(values) - 2, 0)] for name, values in sizes.items()})
        chooser = random.SystemRandom()
        for _ in range(RANDOM_RANGE_POINTS):
            points.append({name: chooser.choice(values) for name, values in sizes.items()})
        base = self.timed_shapes()[0]
        shapes = [base | {name: str(size) for name, size in point.items()} for point in points]
        return list({format_set(shape): shape for shape in shapes}.values())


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
    return match[1], range(int(match[2]), int(match[3]) + 1, int(match[4] or 1))
