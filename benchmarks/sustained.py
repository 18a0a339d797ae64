"""Measures a function of no arguments: its time under load or from cold, and its peak memory."""

import contextlib
import fcntl
import itertools
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator

import torch

# From idle, an H200's power control overshoots by up to a quarter, twice, within two seconds.
SECONDS_TO_SETTLE = 3
ROUNDS = 5
SECONDS_A_TURN = 0.25
COLD_ROUNDS = 11
# The GPU idles so long before a cold call. That lets it rest, and the host get ahead.
IDLE_CYCLES = 4_000_000

Run = Callable[[], object]
Times = dict[str, float]


def share_the_device_lock() -> None:
    """With every hawkeye that this process starts."""
    os.environ.setdefault("HAWKEYE_DEVICE_LOCK", f"{tempfile.gettempdir()}/hawkeye-benchmark.lock")


@contextlib.contextmanager
def device_to_itself() -> Iterator[None]:
    with open(os.environ["HAWKEYE_DEVICE_LOCK"], "a") as card:
        fcntl.flock(card, fcntl.LOCK_EX)
        yield


def waits_for_the_gpu(run: Run) -> bool:
    """Such a function cannot be captured in a graph."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def captured(run: Run) -> Run:
    """On the current stream, to which autograd has tied the parameters."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        run()
    return graph.replay


def _seconds_each(run: Run, count: int, device: str) -> float:
    began = time.perf_counter()
    for _ in range(count):
        run()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


def _turn(run: Run, device: str) -> float:
    """The second half of a turn, by which the clock has settled under this load."""
    count = max(1, round(SECONDS_A_TURN / 2 / _seconds_each(run, 1, device)))
    _seconds_each(run, count, device)
    return _seconds_each(run, count, device)


def seconds_in_turns(runs: dict[str, Run], device: str) -> Times:
    def one_round() -> Times:
        return {name: _turn(run, device) for name, run in runs.items()}

    settled = time.perf_counter() + SECONDS_TO_SETTLE
    one_round()
    while device == "cuda" and time.perf_counter() < settled:
        one_round()
    rounds = [one_round() for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in runs}


def cold_seconds(runs: dict[str, Run], device: str) -> Times:
    """The median of single calls in shuffled rounds. On a GPU, L2 holds other data before each."""
    on_gpu = device == "cuda"
    other = torch.ones(
        torch.cuda.get_device_properties().L2_cache_size if on_gpu else 0, device=device
    )

    def once(run: Run) -> float:
        if not on_gpu:
            return _seconds_each(run, 1, device)
        start, end = torch.Event(enable_timing=True), torch.Event(enable_timing=True)
        other.sum()
        torch.cuda._sleep(IDLE_CYCLES)
        start.record()
        run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000

    rounds = [
        {name: once(runs[name]) for name in random.sample(list(runs), len(runs))}
        for _ in range(COLD_ROUNDS)
    ]
    return {name: statistics.median(each[name] for each in rounds) for name in runs}


def peak_bytes(run: Run, device: str) -> int:
    """The most that PyTorch's allocator holds during the run, beyond what it held before."""
    if device == "cuda":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        run()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    changes = [each for each in profile.kineto_results.events() if each.name() == "[memory]"]
    changes.sort(key=lambda each: each.start_ns())
    return max(itertools.accumulate((each.nbytes() for each in changes), initial=0))
