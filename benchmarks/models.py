"""Times whole models under each backend of torch.compile (docs/backend.md). Needs a GPU.

Contenders compile side by side, and then take turns on the GPU. `us` is a step replayed from a CUDA
graph until the card is at its power limit, `plain_us` the same step called from Python, `peak_mb`
what it allocates at most, and `error` the distance from the FP32 model.
"""

import argparse
import gc
import json
import multiprocessing
import os
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from model_cases import CASES
from sustained import captured, device_to_itself, peak_bytes, share_the_device_lock

import hawkeye

SECONDS = 0.4


def microseconds(call: Callable[[], object]) -> int:
    """Of the second round: the first heats the card."""
    for _ in range(2):
        began, count = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            for _ in range(3):
                call()
            torch.cuda.synchronize()
            count += 3
    return round((time.perf_counter() - began) / count * 1e6)


def kernels(call: Callable[[], object]) -> list[tuple[int, int, str]]:
    """Microseconds, launches and name, the longest first. An overlap counts for the earlier."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    events = [each for each in profile.events() if each.device_type.name == "CUDA"]
    times, end = defaultdict(list), 0.0
    for event in sorted(events, key=lambda each: each.time_range.end):
        times[event.name[:200]].append(event.time_range.end - max(end, event.time_range.start))
        end = event.time_range.end
    return sorted(
        ((round(sum(each)), len(each), name) for name, each in times.items()), reverse=True
    )


def measure(call: Callable[[], object]) -> dict[str, Any]:
    row: dict[str, Any] = {"plain_us": microseconds(call)}
    row["peak_mb"] = round(peak_bytes(call, "cuda") / 1e6)
    row["us"] = microseconds(replay := captured(call))
    launched = kernels(replay)
    return row | {"launches": sum(count for _, count, _ in launched), "kernels": launched[:40]}


@torch.no_grad()
def contend(case: str, backend: str, ready: Any) -> None:
    row: dict[str, Any] = {"case": case, "backend": backend, "card": torch.cuda.get_device_name()}
    torch.cuda.set_stream(torch.cuda.Stream())
    try:
        torch.manual_seed(0)
        with torch.device("cuda"):
            model, step = CASES[case]()
        compiled = model if backend == "eager" else torch.compile(model, backend=backend)
        began = time.time()
        got = step(compiled).float().cpu()
        row["compile_s"] = round(time.time() - began)
        if backend == "hawkeye":
            keys = "where", "copies", "time_us", "gain", "reason"
            row["regions"] = [[region[key] for key in keys] for region in hawkeye.stats()]
    except Exception as error:
        row["failed"] = repr(error)[:400]
    torch.cuda.empty_cache()
    ready.wait()
    with device_to_itself():
        try:
            if "failed" not in row:
                row |= measure(lambda: step(compiled))
                want = step(model.float()).cpu()
                row["error"] = round(((got - want).norm() / want.norm()).item(), 4)
                model.to("meta")
        except Exception as error:
            row["failed"] = repr(error)[:400]
        print(json.dumps(row), flush=True)
        gc.collect()
        torch.cuda.empty_cache()
    ready.wait()  # No process exits while another is timed.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--backends", default="eager,inductor,hawkeye")
    flags = parser.parse_args()
    if "hawkeye" in flags.backends and "hawkeye" not in torch.compiler.list_backends():
        parser.error("PyTorch does not know the backend. Install the package: pip install .")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    share_the_device_lock()
    jobs = [(case, backend) for case in flags.cases for backend in flags.backends.split(",")]
    context = multiprocessing.get_context("spawn")
    ready = context.Barrier(len(jobs), timeout=900)
    workers = [context.Process(target=contend, args=(*job, ready)) for job in jobs]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
