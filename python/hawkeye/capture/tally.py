"""What was seen of each region, and the folder that is written from it."""

import json
import platform
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from ..regions.kinds import value_of
from ..regions.op_file import OpFile, module_path
from .floor import floor_us
from .spread import Spread
from .stopwatch import Stretch

VERSION = 1
_LEAST_SHARE = 0.01


class RegionTally:
    """All copies of a region, in all graphs."""

    def __init__(self, op: OpFile) -> None:
        self.op = op
        self._spreads = [Spread() for _ in op.arguments]
        self._stretches: dict[tuple[int, ...], Stretch] = defaultdict(Stretch)  # By the sizes.
        self._floor_us = 0.0

    def see(self, inputs: list[torch.Tensor]) -> Stretch:
        op = self.op
        for spread, tensor in zip(self._spreads, inputs, strict=True):
            spread.see(tensor)
        sizes = op.sizes_of(inputs)
        result = next(iter(op.region.outputs), op.region.nodes[-1])
        dtype = op.region.autocast or value_of(result).dtype
        self._floor_us += floor_us(op.work(sizes), op.region.device, dtype)
        return self._stretches[tuple(op.rounded(sizes).values())]

    def figures(self) -> dict[str, Any]:
        time_us = sum(stretch.total_us() for stretch in self._stretches.values())
        return {
            "name": self.op.name,
            "where": module_path(self.op.region),
            "calls": sum(stretch.calls for stretch in self._stretches.values()),
            "time_us": round(time_us, 1),
            "to_gain_us": round(max(time_us - self._floor_us, 0), 1),
        }

    def text(self) -> str:
        """At the sizes that took the most time."""
        op, sizes = self.op, max(self._stretches, key=lambda s: self._stretches[s].total_us())
        draws = [each.draw(*type_) for each, type_ in zip(self._spreads, op.types(), strict=True)]
        summary = f"The region of a captured model in {module_path(op.region)}."
        return op.text(dict(zip(op.sizes, sizes, strict=True)), summary, draws)

    def ranges(self) -> list[str]:
        largest = dict(
            zip(self.op.sizes, map(max, zip(*self._stretches, strict=True)), strict=True)
        )
        return [f"{name}=1..{top}" for name, top in self.op.tops(largest).items()]


def _write(file: Path, text: str) -> None:
    """The script may be killed at any moment."""
    file.parent.mkdir(exist_ok=True)
    draft = file.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)


def write_capture(folder: Path, arch: str, regions: list[RegionTally], rest: list[Stretch]) -> None:
    figures = {region: region.figures() for region in regions}
    model_us = sum(f["time_us"] for f in figures.values()) + sum(each.total_us() for each in rest)
    hot = [region for region in regions if figures[region]["time_us"] > _LEAST_SHARE * model_us]
    if not hot:
        return
    hot.sort(key=lambda region: (-figures[region]["to_gain_us"], -figures[region]["time_us"]))
    files = {folder / "ops" / f"{region.op.name}.py": region for region in hot}
    entries = []
    for file, region in files.items():
        _write(file, region.text())
        terms = {"range": region.ranges(), "backward": region.op.backward}
        entries.append({"op": f"ops/{file.name}"} | {k: x for k, x in terms.items() if x})
    device = hot[0].op.region.device
    on_host = device.type == "cpu"
    suite = {"version": 1} | ({"arch": arch or "cpu"} if arch or on_host else {}) | {"ops": entries}
    _write(folder / "suite.json", json.dumps(suite, indent=2) + "\n")
    capture = {
        "version": VERSION,
        "device": f"an {platform.machine()} CPU" if on_host else torch.cuda.get_device_name(device),
        "model_us": round(model_us, 1),
        "regions": [figures[region] for region in hot],
    }
    _write(folder / "capture.json", json.dumps(capture, indent=2) + "\n")
    for cooled in set(folder.glob("ops/*.py")) - files.keys():
        cooled.unlink()
