"""Times what one call of an export costs the host, beside the op in eager PyTorch.

    python benchmarks/time_call.py EXPORT_FOLDER

A GPU's work is only queued, so its time does not count. On the CPU the kernel's time does.
"""

import json
import os
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from sustained import device_to_itself, share_the_device_lock

CALLS = 64  # In one compiled graph, so that entering it weighs little.
REPEATS = 2
ROUNDS = 300


def seconds_a_call(calls: Callable[[], Any], device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(REPEATS):
        calls()
    return (time.perf_counter() - began) / (REPEATS * CALLS)


@torch.no_grad()
def main() -> None:
    folder = Path(sys.argv[1])
    os.environ["HAWKEYE_STRICT"] = "1"
    export = runpy.run_path(str(folder / "model_new.py"))
    manifest = json.loads((folder / "manifest.json").read_text())
    device = "cpu" if manifest["target"] == "cpu" else "cuda"
    with torch.device(device):
        inputs = export["op"].get_inputs()
        given: list[Any] = getattr(export["op"], "get_init_inputs", list)()
        original, new = (export[name](*given).eval() for name in ("Model", "ModelNew"))

    def repeated(model: torch.nn.Module) -> Callable[[], Any]:
        return lambda: [model(*inputs) for _ in range(CALLS)]

    ways = {
        "eager PyTorch": repeated(original),
        "the export": repeated(new),
        "the export in Inductor's code": torch.compile(repeated(new), fullgraph=True),
    }
    for way in ways.values():
        way()
    share_the_device_lock()
    with device_to_itself():
        rounds = [
            {name: seconds_a_call(ways[name], device) for name in ways} for _ in range(ROUNDS)
        ]
    times = {name: 1e6 * statistics.median(each[name] for each in rounds) for name in ways}
    print(f"{manifest['name']} on {torch.cuda.get_device_name() if device == 'cuda' else 'cpu'}")
    for name, us in times.items():
        print(f"{name}: {us:.2f} us a call, {us / times['eager PyTorch']:.2f} of eager's")


if __name__ == "__main__":
    main()
