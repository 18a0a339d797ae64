"""Times an export inside a compiled PyTorch model on a GPU, beside the time that hawkeye reported.

    python benchmarks/time_export.py EXPORT_FOLDER

As in hawkeye, each call has a cold L2 and is queued behind other work, so dispatch is not timed.
"""

import json
import os
import runpy
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

CALLS = 50
GATE_CYCLES = 4_000_000


def median_us(call: Callable[[], Any]) -> float:
    flush = torch.zeros(torch.cuda.get_device_properties().L2_cache_size, device="cuda")
    times = []
    for _ in range(CALLS):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(GATE_CYCLES)
        flush.sum()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3)
    return float(statistics.median(times))


@torch.no_grad()
def main() -> None:
    folder = Path(sys.argv[1])
    os.environ["HAWKEYE_STRICT"] = "1"
    export = runpy.run_path(str(folder / "model_new.py"))
    with torch.device("cuda"):
        inputs = export["op"].get_inputs()
        model = export["ModelNew"](*getattr(export["op"], "get_init_inputs", list)()).eval()
    compiled = torch.compile(model, fullgraph=True)
    compiled(*inputs)
    reported = json.loads((folder / "manifest.json").read_text())["verdict"]["shapes"][0]["time_us"]
    print(f"{torch.cuda.get_device_name()}: hawkeye reported {reported:.1f} us")
    for name, function in {"eager": model, "compiled": compiled}.items():
        time = median_us(lambda function=function: function(*inputs))  # type: ignore[misc]
        print(f"{name}: {time:.1f} us, {time / reported:.3f} of that")


if __name__ == "__main__":
    main()
